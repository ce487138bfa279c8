// The lines of `get --list`: each a REF, or a REF, a tab and an OUT.
#pragma once

#include "runtime/base/bytes.h"

struct listed_get {
    char *ref;
    char *path; // NULL if it is known only once REF is resolved
    size_t line;
    char *resolved_path;
};

// All zeroes is empty.
struct get_list {
    struct listed_get *items;
    size_t count;
};

// Relative OUTs are put below `directory`, which may be NULL. A repeated line counts once. Fails,
// with STATUS_USAGE, if one output is another or lies within it. The list needs finishing either
// way.
MUST_CHECK bool get_list_parse(struct get_list *list, struct view text, const char *directory,
                               struct error *error);
void get_list_fini(struct get_list *list);

// Where content goes by default, for the caller to free: its last name, or else its CID. NULL if
// that takes resolving and `cid` is NULL.
char *default_output(const char *ref, const char *cid, const char *directory);
