// Keeps a daemon's routing table filled, by looking up its own id and a few random keys: at once,
// then every ten minutes, or sooner while nobody answers.
#pragma once

#include "exchange/routing/dht/dht_lookup.h"

struct refresher {
    struct dht *dht;
    struct timer timer;
    struct dht_lookup *lookup;
    unsigned lookups_done;
    uint32_t failures; // in a row
};

void refresher_start(struct refresher *refresher, struct dht *dht);
// Also accepts one that is all zeroes.
void refresher_stop(struct refresher *refresher);
