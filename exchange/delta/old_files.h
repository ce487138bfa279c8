// Old data in the user's files.
#pragma once

#include "exchange/delta/old_data.h"
#include "runtime/base/string_list.h"

// The regular files at and under those absolute paths, which are copied. Below them it follows no
// symlink, enters no other file system, and leaves out names that start with a dot and directories
// that `is_secret`, which any thread may call. The caller answers for the node's right to read
// them.
struct old_data *old_files_new(struct runtime *runtime, const struct string_list *paths,
                               bool (*is_secret)(int directory));
