// The DHT's messages. Every view borrows from the bytes that were decoded.
#pragma once

#include "exchange/p2p/identity/identity.h"

enum {
    DHT_BUCKET_SIZE = 20, // Kademlia's K
    DHT_MAX_KEY_BYTES = 80,
    DHT_MAX_MESSAGE_PROVIDERS = 128, // more are ignored, as are more closer peers or addresses
    DHT_MAX_PEER_ADDRESSES = 128,
};

enum dht_message_type {
    DHT_PUT_VALUE,
    DHT_GET_VALUE,
    DHT_ADD_PROVIDER,
    DHT_GET_PROVIDERS,
    DHT_FIND_NODE,
    DHT_PING,
};

struct dht_message {
    enum dht_message_type type;
    struct view key;
    struct view value;                   // of its record, if it has one
    struct view closer[DHT_BUCKET_SIZE]; // these and the providers are encoded peer records
    struct view providers[DHT_MAX_MESSAGE_PROVIDERS];
    size_t closer_count, provider_count;
};

MUST_CHECK bool dht_message_decode(struct view bytes, struct dht_message *message);
// Appends it with its length prefix.
void dht_message_encode(const struct dht_message *message, struct buffer *out);

// A peer as someone described it: the addresses are binary multiaddrs, not yet checked.
struct peer_record {
    struct peer_id id;
    struct view addresses[DHT_MAX_PEER_ADDRESSES];
    size_t address_count;
};

MUST_CHECK bool peer_record_decode(struct view bytes, struct peer_record *record);
void peer_record_encode(const struct peer_record *record, struct buffer *out);
