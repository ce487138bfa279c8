// Everything between a byte pipe and yamux, sans-IO: the private network's cipher, the choice of
// security, its handshake, and the choice of muxer unless the handshake made it. Then it carries
// plain bytes.
#pragma once

#include "exchange/p2p/security/multistream.h"
#include "exchange/p2p/security/pnet.h"
#include "exchange/p2p/security/secure.h"

// What a host's upgraders share. They take turns at the buffers, so an idle one holds none.
struct upgrader_context {
    const struct identity *identity;
    unsigned security; // a set of enum security
    bool private_swarm;
    uint8_t swarm_key[SWARM_KEY_BYTES];
    struct tls_context *tls; // made on first need
    uint8_t *scratch;
    struct buffer gathered, output;
};

// `identity` is borrowed. `swarm_key` is NULL outside a private swarm.
void upgrader_context_init(struct upgrader_context *context, const struct identity *identity,
                           unsigned security, const uint8_t *swarm_key);
void upgrader_context_fini(struct upgrader_context *context);

enum upgrader_state {
    UPGRADER_CHOOSING_SECURITY,
    UPGRADER_SHAKING_HANDS,
    UPGRADER_CHOOSING_MUXER,
    UPGRADER_OPEN,
};

struct upgrader {
    struct upgrader_context *context;
    enum upgrader_state state;
    bool dialer;
    struct peer_id peer; // the one dialled; the proven one once open
    enum security security;
    struct pnet pnet;
    bool nonce_sent;
    struct multistream select;
    struct secure *secure;
    struct buffer replies;     // its own bytes, which leave with the next batch
    struct error *write_error; // of the batch in progress; NULL once a write has failed
};

// `dialled` is NULL for the listening side.
void upgrader_init(struct upgrader *upgrader, struct upgrader_context *context,
                   const struct peer_id *dialled);
// For a dialer that has read nothing: the handshake leaves with the first proposal, which saves a
// round trip. A peer that refuses that proposal cannot be offered another.
MUST_CHECK bool upgrader_presume_security(struct upgrader *upgrader, struct error *error);
void upgrader_fini(struct upgrader *upgrader);

// Takes bytes from the wire, changing them in place, and returns the input for upgrader_read.
struct view upgrader_receive(struct upgrader *upgrader, struct span wire);
// The next plain bytes, valid until any upgrader reads again; empty once `input` is used up. They
// are put straight at `read_target` where that is possible.
MUST_CHECK bool upgrader_read(struct upgrader *upgrader, struct view *input,
                              struct span read_target, struct view *plain, struct error *error);

// A batch: begin, any number of writes if the upgrader is open, end. `error` is filled if the end
// returns false. `wire` is valid until any upgrader begins another.
void upgrader_begin_batch(struct upgrader *upgrader, struct error *error);
void upgrader_write(struct upgrader *upgrader, struct view plain);
MUST_CHECK bool upgrader_end_batch(struct upgrader *upgrader, struct view *wire);
