// The node opens a user's file only for its own user, and only once it has seen the same file as
// the command. Otherwise it would lend its rights to another, or read whatever has that path in its
// own mount namespace. Only a command may name a file: nothing that comes by HTTP leads here.
// Refusals are STATUS_USAGE.
#pragma once

#include "daemon/core/core.h"

// A file or directory as the command found it.
struct seen_file {
    const char *path; // absolute
    uint64_t device, inode;
};

// `user` is the command's own word, which counts only while nobody else can reach the socket.
MUST_CHECK bool seen_file_check_user(const struct core *core, uint64_t user, struct error *error);
// Blocks, so it is for POOL_USER_FILES.
MUST_CHECK bool seen_file_check(const struct seen_file *file, struct error *error);
