// What carries a swarm's messages: libp2p streams in the product (streams.c), and links on a
// virtual clock in the simulation. A transport calls nothing here from inside its own functions.
#pragma once

#include "blockstore/store.h"
#include "exchange/p2p/address/multiaddr.h"
#include "exchange/swarm/swarm.h"

enum { SWARM_MAX_MESSAGE_BYTES = 32 << 10 };

// An ordered stream of messages, both ways, about one root. The transport embeds and fills it.
struct swarm_channel {
    struct swarms *swarms;
    struct peer_id id;
    struct sockaddr_storage ip; // the peer's, as we see it; AF_UNSPEC through a relay

    struct neighbour *neighbour; // these two are not the transport's
    struct join_request *request;
};

struct swarm_transport {
    // NULL if the peer is not connected, or is known not to speak the protocol.
    struct swarm_channel *(*open)(void *context, const struct peer_id *id);
    // False if the peer has left too much unread.
    bool (*send)(struct swarm_channel *channel, struct view message);
    // Frees it, also from within swarm_channel_receive. What was sent still arrives.
    void (*close)(struct swarm_channel *channel);
    // The TCP port on which that peer's neighbours could reach us, or 0.
    uint16_t (*port)(struct swarm_channel *channel);
    // Retained for the caller.
    struct source *(*source)(void *context, const struct peer_id *id,
                             const struct multiaddr *address_or_null);
    // We have no more use for the connection.
    void (*hang_up)(void *context, const struct peer_id *id);
    // STORE_DONE if we serve that block to any peer, or else STORE_MISSING or STORE_LATER.
    enum store_result (*serves)(void *context, struct task *task, const struct cid *cid);
};

struct swarms_options {
    const struct swarm_transport *transport;
    void *context;
    struct peer_id own_id;
    bool serves_private; // every peer that can connect may have our private blocks anyway
    uint64_t seed;       // of choices that only have to differ between nodes
};

struct swarms *swarms_new(struct runtime *runtime, const struct swarms_options *options);
// Every swarm must have been left. Closes each channel that has carried a message.
void swarms_free(struct swarms *swarms);

// May close the channel.
void swarm_channel_receive(struct swarm_channel *channel, struct view message);
// The peer has ended it. Closes it.
void swarm_channel_lost(struct swarm_channel *channel);
