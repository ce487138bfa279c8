// The records that a swarm's messages are made of.
#pragma once

#include "blockstore/ipld/cid.h"
#include "exchange/p2p/address/multiaddr.h"

enum swarm_record_type {
    SWARM_JOIN = 1,
    SWARM_WELCOME,
    SWARM_FULL,
    SWARM_CONTACT,
    SWARM_MORE_CONTACTS,
    SWARM_ASK_FREELY,
    SWARM_AWAIT_OFFERS,
    SWARM_FINISHED,
    SWARM_WANT, // from here on, each names a block
    SWARM_TAKEN,
    SWARM_CANCEL,
    SWARM_OFFER,
    SWARM_ACCEPT,
    SWARM_DONE,
};

// A member's secret. Whoever shows it has been introduced by somebody whom that member trusts.
struct swarm_pass {
    uint8_t bytes[16];
};

struct swarm_contact {
    struct peer_id id;
    struct multiaddr address; // an IP and a TCP port; empty if it does not listen
    struct swarm_pass pass;
};

// The sender of a JOIN or a WELCOME, in its own words.
struct swarm_greeting {
    bool is_seeder, is_private;
    uint16_t port;
    struct swarm_pass pass;
};

struct swarm_join {
    struct swarm_greeting greeting;
    struct swarm_pass shown; // the receiver's, or zeroes
    struct cid root;
};

struct swarm_block_record {
    uint32_t key;
    uint32_t bytes; // these two are for a WANT; the size travels as a power of two
    bool is_urgent;
};

struct swarm_record {
    enum swarm_record_type type;
    union {
        struct swarm_join join;
        struct swarm_greeting welcome;
        struct swarm_contact contact;
        struct swarm_block_record block;
    };
};

// A block's short name. Two blocks that share one cost a needless question, and no more.
uint32_t swarm_key_of(const struct cid *cid);

void swarm_record_append(struct buffer *out, const struct swarm_record *record);
MUST_CHECK bool swarm_record_take(struct view *input, struct swarm_record *record);
