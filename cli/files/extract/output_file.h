// One file being written, in any order, under a partial name that it loses only when complete.
// Failures are STATUS_STORAGE.
#pragma once

#include "cli/files/compare/leaf_match.h"

enum output_naming {
    NAME_WHEN_DURABLE,
    // These are for a file in a stage, which is synced as a whole.
    NAME_WHEN_COMPLETE,
    NAME_AT_ONCE,
};

struct output_file {
    struct safe_path *path; // what is being written
    const char *name;       // its final name; borrowed
    mode_t creation_mode;
    enum output_naming naming;
    bool created;
    uint64_t length;        // so far
    uint64_t dirty_bytes;   // written since write-back was last started
    uint64_t partial_size;  // of what an earlier run left
    uint64_t present_bytes; // of that, what has room on the disk
};

// Touches nothing yet.
void output_file_init(struct output_file *file, struct safe_path *directory, const char *name,
                      mode_t permissions, enum output_naming naming);
void output_file_fini(struct output_file *file);
// Goes on with a partial file, if there is one and writing to it can affect nothing else.
MUST_CHECK bool output_file_resume(struct output_file *file, struct error *error);
// Writing and finishing do this by themselves.
MUST_CHECK bool output_file_create(struct output_file *file, struct error *error);
// Data that is all zeroes becomes a hole.
MUST_CHECK bool output_file_write(struct output_file *file, struct view data, uint64_t offset,
                                  struct error *error);
// `replaced` is the st_mode of what may be replaced; with 0, nothing is.
MUST_CHECK bool output_file_finish(struct output_file *file, uint64_t size,
                                   const struct unixfs_metadata *metadata, mode_t replaced,
                                   struct error *error);

MUST_CHECK bool output_symlink(struct safe_path *directory, const char *name, struct view target,
                               const struct unixfs_metadata *metadata, mode_t replaced,
                               struct error *error);
MUST_CHECK bool output_set_metadata(struct safe_path *path, const struct unixfs_metadata *metadata,
                                    struct error *error);
// Gives something complete its final name. What it replaces goes in the same step, unless either is
// a directory; a directory is replaced only if it is empty.
MUST_CHECK bool output_publish(const struct safe_path *partial, struct safe_path *directory,
                               const char *name, mode_t replaced, struct error *error);
