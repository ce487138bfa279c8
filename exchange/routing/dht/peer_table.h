// Kademlia's key space and routing table.
#pragma once

#include "blockstore/ipld/hash.h"
#include "exchange/routing/common/contact.h"
#include "exchange/routing/dht/dht_message.h"

// The SHA-256 of a peer id or key. Distance is XOR.
struct dht_point {
    uint8_t bytes[SHA2_256_BYTES];
};

struct dht_point dht_point_of(struct view key);
unsigned dht_shared_bits(const struct dht_point *a, const struct dht_point *b);
bool dht_is_closer(const struct dht_point *target, const struct dht_point *a,
                   const struct dht_point *b);

// The closest of the items offered to it, closest first. Set `target` and `capacity`.
struct closest {
    struct dht_point target;
    size_t capacity, count;
    struct nearby {
        const struct dht_point *point;
        const void *item;
    } items[3 * DHT_BUCKET_SIZE];
};

void closest_offer(struct closest *closest, const struct dht_point *point, const void *item);

enum {
    PEER_TABLE_BUCKETS = 32, // the last takes every longer prefix too
    PEERS_PER_IP_RANGE = 3,  // a public IPv4 /16 or IPv6 /32, as in Kubo
};

// All zeroes but `own` is empty.
struct peer_table {
    struct dht_point own;
    struct list buckets[PEER_TABLE_BUCKETS];
    size_t count;
    size_t proven_count; // of peers that were alive in this run
};

void peer_table_fini(struct peer_table *table);
// True if the peer is new. A full bucket keeps its proven peers: those that have been up for long
// tend to stay up, and a flood of new ids cannot push them out. Nor can one operator fill the
// table.
bool peer_table_add(struct peer_table *table, const struct contact *contact, bool is_proven);
void peer_table_remove(struct peer_table *table, const struct peer_id *id);
// The items are contacts, valid until the table changes.
void peer_table_closest(const struct peer_table *table, struct closest *closest);
