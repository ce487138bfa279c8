// A Kademlia network on the virtual clock, behind the DHT's transport. Routing tables are worked
// out when asked for, and list dead nodes as readily as live ones. A first call to a node
// pays for connecting.
#pragma once

#include "exchange/routing/dht/dht.h"
#include "tests/support/random.h"

enum node_health { NODE_ALIVE, NODE_REFUSES, NODE_SILENT };

struct simulation_options {
    size_t nodes;
    unsigned dead_percent; // half refuse at once, half never answer
    size_t keys;           // announcements of multihashes from simulated_key are remembered
    const char *address;   // every node's; by default each has a public one of its own
    bool is_local;
    uint64_t seed;
};

struct simulated_node {
    struct dht_point point;
    struct peer_id id;
    enum node_health health;
    uint64_t round_trip_ms;
    bool is_connected; // to the client that joined last
    struct buffer record;
};

struct holders {
    uint16_t count;
    uint16_t nodes[DHT_BUCKET_SIZE];
};

struct simulation {
    struct dht_transport transport;
    struct simulation_options options;
    struct runtime *runtime;
    struct random random;
    struct simulated_node *nodes; // in the order of their points
    struct holders *holders;      // for each key
    struct buffer provider;       // the peer record last announced
    const struct simulated_node *seed;
    size_t calls, queries, deliveries, records_received;
    size_t open_calls, most_open_calls;
};

struct simulated_key {
    uint8_t bytes[12];
};

struct simulated_key simulated_key(uint32_t index);

struct simulation *simulation_new(struct runtime *runtime, struct simulation_options options);
void simulation_free(struct simulation *simulation);
// A new client with an empty table, and one live node for a seed.
void simulation_join(struct simulation *simulation, struct dht *dht, enum dht_kind kind,
                     enum reach reach);
