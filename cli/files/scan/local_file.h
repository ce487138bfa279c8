// Reading a user's file for import, noticing if it changes meanwhile.
#pragma once

#include "cli/client/observer.h"

#include <sys/stat.h>

struct read_progress {
    const struct observer *observer;
    uint64_t done_bytes;
    uint64_t total_bytes; // 0 if unknown
};

struct local_file {
    int fd;
    struct stat status;
    bool is_stream; // read to its end, whatever size it claims
    uint64_t read_bytes;
    struct read_progress *progress;
};

// Opens a regular file. On success the caller closes `fd`.
MUST_CHECK bool local_file_open(struct local_file *file, int parent_fd, const char *name,
                                bool follows_symlink, struct read_progress *progress,
                                struct error *error);
// Reads on from wherever `fd` is.
MUST_CHECK bool local_file_of_stream(struct local_file *file, int fd,
                                     struct read_progress *progress, struct error *error);
// Fewer than `capacity` bytes mean the end; that read fails if a regular file has changed.
MUST_CHECK bool local_file_read(struct local_file *file, uint8_t *out, size_t capacity,
                                size_t *length, struct error *error);

// A FILE|- argument, opened for reading; -1 on failure. The caller closes it.
MUST_CHECK int input_open(const char *argument, struct error *error);
// What to call it in a message.
const char *input_name(const char *argument);
