// Our place in one Kademlia network: its routing table, its entry points and a way to talk to its
// members. The public and LAN DHTs differ only in that transport and in the reach of their seeds.
#pragma once

#include "exchange/routing/dht/peer_table.h"

struct dht_call;

struct dht_response {
    const struct error *error; // NULL on success
    struct view message;       // without its prefix; empty if no reply was expected
    bool is_local;             // the peer was reached at a local address
};

// Called once, within a bounded time and never inside `call`. The call is gone afterwards.
typedef void dht_call_callback(void *context, const struct dht_response *response);

struct dht_transport {
    // Sends prefixed messages, retaining the blob. Without a reply to wait for, the call ends when
    // the peer has read them all.
    struct dht_call *(*call)(struct dht_transport *transport, const struct contact *peer,
                             struct blob *messages, bool expects_reply, dht_call_callback *done,
                             void *context);
    void (*cancel)(struct dht_call *call);
};

enum dht_kind { DHT_PUBLIC, DHT_LAN };

struct dht {
    struct runtime *runtime;
    struct dht_transport *transport;
    enum dht_kind kind;
    struct peer_id own_id;
    struct peer_table table;
    struct contact *seeds;
    size_t seed_count;
    struct multiaddr *seed_names; // /dnsaddr names of more, which the user gave
    size_t seed_name_count;
    struct dns *dns;
    struct task *growth_watcher; // woken when the table gains a live peer; may be NULL
};

void dht_init(struct dht *dht, struct runtime *runtime, struct dht_transport *transport,
              enum dht_kind kind, const struct peer_id *own_id);
// Every lookup and announcement must have ended or been cancelled.
void dht_fini(struct dht *dht);
void dht_add_seed(struct dht *dht, const struct contact *seed);
void dht_add_seed_name(struct dht *dht, struct dns *dns, const struct multiaddr *name);
// The peer is alive and serves this DHT.
void dht_add_peer(struct dht *dht, const struct contact *contact);
bool dht_has_entry_point(const struct dht *dht);

// Our peer record for announcements, which in the public DHT has no local address. Returns how many
// addresses it has.
size_t dht_encode_own_record(const struct dht *dht, const struct multiaddr *addresses, size_t count,
                             struct buffer *out);
