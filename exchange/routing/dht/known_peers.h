// Remembers good peers of the public DHT between runs, so that a start does not depend on the
// bootstrap peers. They go into that DHT's table alone.
#pragma once

#include "blockstore/store.h"
#include "exchange/routing/dht/dht.h"

struct known_peers;

// Loads them in the background, and saves the table now and then.
struct known_peers *known_peers_new(struct dht *dht, struct store *store);
void known_peers_free(struct known_peers *known);
// Saves soon: a process that runs for one command has no later chance.
void known_peers_save(struct known_peers *known);
