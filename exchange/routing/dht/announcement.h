// Tells a DHT that we provide a batch of keys. They are taken in the order of the key space, so
// that one lookup serves all the keys of a region, and each peer gets many on one stream.
#pragma once

#include "exchange/routing/dht/dht.h"

// All zeroes is empty.
struct key_batch {
    struct buffer keys; // each with a length prefix
    size_t count;
};

// Ignores a key too long for the DHT.
void key_batch_add(struct key_batch *batch, struct view key);

struct announcement;

// Called once, never inside announcement_start. The announcement is gone afterwards.
typedef void announcement_callback(void *context, size_t announced, size_t failed);

// Takes the batch's contents. `own_record` is copied.
struct announcement *announcement_start(struct dht *dht, struct key_batch *batch,
                                        struct view own_record, announcement_callback *done,
                                        void *context);
// These accept NULL.
size_t announcement_keys_left(const struct announcement *announcement);
void announcement_cancel(struct announcement *announcement);
