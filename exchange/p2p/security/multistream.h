// multistream-select 1.0 (libp2p specs, connections), sans-IO. Both sides send a header; the dialer
// then proposes protocols until the listener echoes one instead of saying "na".
#pragma once

#include "runtime/base/bytes.h"

enum { MULTISTREAM_MAX_TOKEN_BYTES = 1024, MULTISTREAM_MAX_PROPOSALS = 16 };

// All zeroes is a listener.
struct multistream {
    const char *const *proposals; // the dialer's: the one in flight, then the rest
    bool only_one;
    bool header_seen;
    uint8_t refusals;
    struct buffer partial;
    const char *agreed;
};

// Returns the protocol's lasting name if it is spoken here, or NULL.
typedef const char *multistream_lookup(void *context, struct view protocol);

// `proposals` ends with NULL. With `only_one`, a refusal of the first is final.
void multistream_propose(struct multistream *select, const char *const *proposals, bool only_one,
                         struct buffer *out);

// Consumes `input` until `agreed` is set, and leaves what follows. Replies go to `out`. Only a
// listener calls `lookup`.
MUST_CHECK bool multistream_receive(struct multistream *select, struct view *input,
                                    multistream_lookup *lookup, void *context, struct buffer *out,
                                    struct error *error);
void multistream_fini(struct multistream *select);
