// Compares local files with a DAG, by the DAG's own layout. It changes nothing. Leaves that match
// are not fetched.
#pragma once

#include "cli/files/filter.h"
#include "cli/files/resolved_ref.h"
#include "cli/files/safe_path.h"

enum difference_kind {
    DIFFERENCE_CONTENT,
    DIFFERENCE_TYPE,
    DIFFERENCE_METADATA,   // the mode or mtime, where the DAG has them
    DIFFERENCE_MISSING,    // the entry is not there, and nothing in it is reported
    DIFFERENCE_EXTRA,      // `name` is in the directory `entry`, and not in the DAG
    DIFFERENCE_UNSELECTED, // an extra directory that is not selected, though something in it may be
    DIFFERENCE_UNKNOWN,    // with keep_going: a block that would tell is missing
};

struct difference {
    enum difference_kind kind;
    const struct entry *entry;
    struct safe_path *directory; // the local one that holds it, or else the nearest above
    const char *name;
    mode_t existing; // its st_mode, or 0
    const char *why; // such as "has other content"
};

struct comparison {
    struct resolved_ref *content;
    struct safe_path *directory;
    const char *name;  // in `directory`
    const char *label; // the root's name in paths
    struct filter *filter;
    bool unselected_is_extra; // else what the filter leaves out is ignored
    bool trust_envelopes;     // a leaf that matches no known envelope differs, unfetched
    bool keep_going;
    // If not NULL, what it does not want is left out like what the filter excludes.
    bool (*wants)(void *context, const struct entry *entry);
    void *wants_context;
    uint64_t *outside_links; // if not NULL, counts the matching symlinks that leave the tree
    // Up to this much of what differs or is missing below the root is asked for too, whatever the
    // filter says, so that it shares round trips with what the comparison needs. It takes a leaf
    // cache.
    uint64_t prefetch_bytes;
    // If not NULL, is called with `hook_context` before that, and before a block is fetched that is
    // probably a new version of a small local file.
    bool (*will_fetch_file)(void *context, struct error *error);
    void *hook_context;
    // Returning false ends the comparison; the entry's path is put in front of the error.
    bool (*found)(void *context, const struct difference *difference, struct error *error);
    void *context;
};

MUST_CHECK bool compare(const struct comparison *comparison, struct error *error);
