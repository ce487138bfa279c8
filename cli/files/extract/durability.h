// Makes output survive a power cut. A few files are synced one by one, so that a small output does
// not wait for what other programs have written; for many, the whole file system is synced once.
// Failures are STATUS_STORAGE.
#pragma once

#include "cli/files/safe_path.h"

enum { FEW_SYNCS = 64 };

// A directory and all in it.
MUST_CHECK bool sync_tree(struct safe_path *root, struct error *error);
// A file's data, or a directory's names.
MUST_CHECK bool sync_one(struct safe_path *path, struct error *error);
// The name that something has in a directory, which need not be readable.
MUST_CHECK bool sync_name(struct safe_path *directory, const char *name, struct error *error);
MUST_CHECK bool sync_file_system(struct safe_path *path, struct error *error);
