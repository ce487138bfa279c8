// The DHT's messages. Every view borrows from the bytes that were decoded.
#pragma once

#include "exchange/routing/common/peer_record.h"

enum {
    DHT_BUCKET_SIZE = 20, // Kademlia's K
    DHT_MAX_KEY_BYTES = 80,
    DHT_MAX_MESSAGE_PROVIDERS = 128, // more are ignored, as are more closer peers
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
    struct view value; // of its record, if it has one
    // These and the providers are encoded peer records. A peer that is sought by its id may come
    // after a full list of closer ones.
    struct view closer[DHT_BUCKET_SIZE + 1];
    struct view providers[DHT_MAX_MESSAGE_PROVIDERS];
    size_t closer_count, provider_count;
};

MUST_CHECK bool dht_message_decode(struct view bytes, struct dht_message *message);
// Appends it with its length prefix.
void dht_message_encode(const struct dht_message *message, struct buffer *out);
