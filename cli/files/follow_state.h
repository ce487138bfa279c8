// What `get --follow` knows of an output across restarts. It lies beside the output, in
// ".NAME.blockfetch-follow": a line of JSON, and then each written path with its NUL.
#pragma once

#include "cli/files/filter.h"
#include "cli/files/resolved_ref.h"

// All zeroes is empty.
struct follow_state {
    // "records"    of the newest version that was begun, for the operation watch_name
    // "identity"   of the output, when the members below were true of it
    // "cid"        of the version that it holds, and "selection", the globs that applied
    // "announced"  whether the command has succeeded since it last changed
    // "begun"      the CID of an update that may have taken effect, and is not in `paths`
    json_t *fields;
    struct buffer paths; // as in plan_rules.own_paths
};

// For the caller to free.
char *follow_state_name(const char *output_name);

MUST_CHECK bool follow_state_decode(struct view bytes, struct follow_state *state);
void follow_state_encode(const struct follow_state *state, struct buffer *out);
// Replaces what the state held. A missing file is a state with nothing in it.
MUST_CHECK bool follow_state_load(const char *file, struct follow_state *state,
                                  struct error *error);
MUST_CHECK bool follow_state_save(const char *file, const struct follow_state *state,
                                  struct error *error);
void follow_state_fini(struct follow_state *state);

// Every update that changes something renames another inode into place, and so changes this.
struct output_identity {
    char text[64]; // empty if there is no output
};

struct output_identity output_identity_of(const char *output);
// Whether the output is still the one that the state describes.
bool follow_state_describes(const struct follow_state *state, const char *output);

// Adds the paths of a version that has been written to the output. It reads only directories.
MUST_CHECK bool follow_state_add_paths(struct follow_state *state, struct resolved_ref *version,
                                       const char *output, struct filter *filter,
                                       struct error *error);
