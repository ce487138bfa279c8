// What Noise and TLS have in common, sans-IO: a handshake that proves both peer ids and may settle
// the muxer, then encrypted records.
#pragma once

#include "exchange/p2p/identity/identity.h"
#include "runtime/base/span.h"

#define YAMUX_PROTOCOL "/yamux/1.0.0"

enum { SECURE_SCRATCH_BYTES = 65536 };

struct secure;

// Each appends what must be sent to `out`. After a failure only `free` may be called.
struct secure_methods {
    // Consumes `input` until `established`. The dialer first calls it with none.
    bool (*handshake)(struct secure *secure, struct view *input, struct buffer *out,
                      struct error *error);
    // Decrypts the next bytes: straight into `read_target` where that is possible, else into
    // `scratch`, which holds SECURE_SCRATCH_BYTES. `plain` is empty only once `input` is used up.
    bool (*open)(struct secure *secure, struct view *input, struct span read_target,
                 uint8_t *scratch, struct view *plain, struct buffer *out, struct error *error);
    bool (*seal)(struct secure *secure, struct view plain, struct buffer *out, struct error *error);
    void (*free)(struct secure *secure);
};

struct secure {
    const struct secure_methods *methods;
    bool dialer;
    struct peer_id peer; // the one that the dialer expects; the proven one once established
    bool established;
    bool yamux_agreed;
};

// `dialled` is NULL for the listening side.
void secure_init(struct secure *secure, const struct secure_methods *methods,
                 const struct peer_id *dialled);

// An identity vouches for a handshake's key by signing it after a prefix.
void secure_vouch(const struct identity *identity, const char *prefix, struct view handshake_key,
                  uint8_t signature[static ED25519_SIGNATURE_BYTES]);
// Checks that, and that the identity is the one dialled. Sets `peer`.
MUST_CHECK bool secure_authenticate(struct secure *secure, struct view identity_key,
                                    const char *prefix, struct view handshake_key,
                                    struct view signature, struct error *error);
