// The messages of circuit relay v2: hop goes to the relay, and stop from the relay to the target.
#pragma once

#include "exchange/p2p/identity/identity.h"

#define HOP_PROTOCOL "/libp2p/circuit/relay/0.2.0/hop"
#define STOP_PROTOCOL "/libp2p/circuit/relay/0.2.0/stop"

enum { CIRCUIT_MAX_MESSAGE_BYTES = 4096, RESERVATION_MAX_ADDRESSES = 16 };

enum circuit_protocol { CIRCUIT_HOP, CIRCUIT_STOP };
enum circuit_type { CIRCUIT_RESERVE, CIRCUIT_CONNECT, CIRCUIT_STATUS }; // as hop numbers them

enum circuit_status {
    CIRCUIT_OK = 100,
    CIRCUIT_RESERVATION_REFUSED = 200,
    CIRCUIT_OVER_LIMIT = 201,
    CIRCUIT_DENIED = 202,
    CIRCUIT_CONNECTION_FAILED = 203,
    CIRCUIT_NO_RESERVATION = 204,
    CIRCUIT_MALFORMED = 400,
    CIRCUIT_UNEXPECTED = 401,
};

struct circuit_message {
    enum circuit_type type;
    struct peer_id peer; // of a CONNECT
    uint32_t status;     // of a STATUS

    bool is_limited; // any limit marks the circuit, even one of zeroes
    uint32_t limit_seconds;
    uint64_t limit_bytes;

    uint64_t expire; // of a reservation, in Unix seconds; 0 if there is none
    struct view addresses[RESERVATION_MAX_ADDRESSES]; // of the relay
    size_t address_count;
    struct view voucher; // advisory: we show ours to nobody, and so do not check it
};

// The addresses borrow from `bytes`.
MUST_CHECK bool circuit_message_decode(enum circuit_protocol protocol, struct view bytes,
                                       struct circuit_message *message);
// Appends it with its length prefix.
void circuit_message_encode(enum circuit_protocol protocol, const struct circuit_message *message,
                            struct buffer *out);
// Appends the relay's signed word that it holds a reservation for the peer.
void circuit_voucher_encode(const struct identity *relay, const struct peer_id *peer,
                            uint64_t expire, struct buffer *out);
// Decodes a STATUS. Returns NULL if it says OK, and otherwise why not.
const char *circuit_reply_decode(enum circuit_protocol protocol, struct view bytes,
                                 struct circuit_message *reply);
