// Tells a repository by its files, whatever it is called, also from a partial copy.
#pragma once

#include <stdbool.h>

// Whether a repository keeps something of its own under that name.
bool repository_uses_name(const char *name);
// Whether the open directory has a node's key, a store, or a swarm key beside a node's other files.
bool repository_is_at(int directory);
// If the path, with its symlinks followed, leads to a repository or into its own files: the
// repository's real path, for the caller to free. Else NULL.
char *repository_around(const char *path);
