// A name in a directory, which is itself a safe path. It is only ever opened from its parent, and
// never through a symlink, so nothing below the top can lead outside it. However many there are,
// only the most recently used have a descriptor. Failures leave their cause in errno.
#pragma once

#include "runtime/base/bytes.h"
#include "runtime/base/list.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { OPEN_DIRECTORY = O_RDONLY | O_DIRECTORY };

struct safe_path {
    struct safe_path *parent; // outlives it; NULL for the top, which stays open
    int flags;
    bool follows_symlinks; // passed on to what is below it; only ever for reading
    int fd;
    int close_errno;
    struct link recent;
    char name[];
};

// Opens the directory that holds `path`, and gives the last name for the caller to free.
MUST_CHECK struct safe_path *safe_path_open_parent(const char *path, char **name,
                                                   struct error *error);
// Makes the directories above `path` that are missing, durably.
MUST_CHECK bool safe_path_make_parents(const char *path, struct error *error);
// Touches nothing yet.
struct safe_path *safe_path_new(struct safe_path *parent, const char *name, int flags);
// Takes NULL.
void safe_path_free(struct safe_path *path);

// Appends the names that lead from `from`, which is `directory` or above it, to `name`.
void safe_path_append_path(const struct safe_path *from, const struct safe_path *directory,
                           const char *name, struct buffer *out);

// -1 on failure. Valid until two other paths are used.
int safe_path_fd(struct safe_path *path);
// Makes a file that must be new.
MUST_CHECK bool safe_path_create(struct safe_path *path, mode_t mode);
// Also reports a failure of an earlier close, which is when a network file system reports writes.
MUST_CHECK bool safe_path_close(struct safe_path *path);

// Keeps other commands from writing `name` until `directory`, a top, is freed.
MUST_CHECK bool safe_path_claim(struct safe_path *directory, const char *name, struct error *error);
// If there is no such name, st_mode is 0.
MUST_CHECK bool safe_path_stat(struct safe_path *directory, const char *name, struct stat *status,
                               struct error *error);
// Appends each name in the directory, with its NUL.
MUST_CHECK bool safe_path_list(struct safe_path *directory, struct buffer *names);
MUST_CHECK bool safe_path_rename(const struct safe_path *from, struct safe_path *directory,
                                 const char *name, bool replace);
// Tells mounts apart, also two of one file system, since no rename or link leads out of one.
uint64_t safe_path_mount(struct safe_path *path);

// Goes through a buffer of names, each with its NUL.
#define NAMES_EACH(name, names)                                                                    \
    for (const char *(name) = (const char *)(names)->data;                                         \
         (name) != NULL && (name) != (const char *)(names)->data + (names)->length;                \
         (name) += strlen(name) + 1)

// What a file or tree is called until it is complete: ".NAME.blockfetch-part".
struct partial_name {
    char text[256];
};

struct partial_name partial_name_of(const char *name);
bool is_partial_name(const char *name);
