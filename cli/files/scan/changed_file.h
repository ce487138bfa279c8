// Whether files were written or added since some moment, going by their ctime alone.
#pragma once

#include "cli/files/scan/tree_scan.h"

// True, with the first such file named in `found`, if there is one at or below `path`.
bool changed_file_find(const char *path, struct tree_filter *filter, struct timespec since,
                       struct error *found);
