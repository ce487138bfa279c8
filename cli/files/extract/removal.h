// Removing a name from a directory. Failures leave their cause in errno.
#pragma once

#include "cli/files/safe_path.h"

// With all that is in it, short of another file system. It need not exist.
MUST_CHECK bool safe_path_remove(struct safe_path *directory, const char *name);

struct removal_rules {
    struct buffer *path; // of the directory at first, and during a call below of the entry
    bool is_dry_run;     // nothing is changed
    bool (*spares)(struct removal_rules *rules, struct safe_path *entry, bool is_directory);
    void (*removed)(struct removal_rules *rules, const char *name, bool is_directory);
};

// The same, but what is spared stays, and so do the directories above it: then errno is ENOTEMPTY.
MUST_CHECK bool safe_path_remove_by(struct safe_path *directory, const char *name,
                                    struct removal_rules *rules);

// Lets the owner change a directory. Returns the mode to restore, or 0 if it is as it was.
mode_t directory_unlock(struct safe_path *directory);
MUST_CHECK bool directory_relock(struct safe_path *directory, mode_t mode);
