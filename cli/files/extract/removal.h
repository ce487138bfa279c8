// Removing a name from a directory. Failures leave their cause in errno.
#pragma once

#include "cli/files/safe_path.h"

// With all that is in it, short of another file system. It need not exist.
MUST_CHECK bool safe_path_remove(struct safe_path *directory, const char *name);

struct sparing {
    bool (*spares)(void *context, const struct safe_path *directory, const char *name,
                   bool is_directory);
    void *context;
};

// The same, but what is spared stays, and so do the directories above it: then errno is ENOTEMPTY.
MUST_CHECK bool safe_path_remove_sparing(struct safe_path *directory, const char *name,
                                         const struct sparing *sparing);
