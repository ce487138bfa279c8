// Serves a DHT: closer peers, provider records and IPNS records. It also fills that DHT's
// table with the servers among connected peers.
#pragma once

#include "exchange/routing/dht/dht.h"
#include "exchange/routing/names/name_server.h"
#include "exchange/routing/routing.h"

struct dht_server;

// With `local_only`, peers at public addresses are turned away. The public DHT turns away the
// others, passes on no local address, and answers about public content alone.
struct dht_server *dht_server_new(struct dht *dht, const struct routing_options *options,
                                  bool local_only);
void dht_server_free(struct dht_server *server);
struct name_server *dht_server_names(const struct dht_server *server);

// Adds the records that it holds for the request's key to a reply. They last until its next call.
void dht_server_add_records(struct dht_server *server, struct dht_message *reply);
uint64_t dht_server_record_count(struct dht_server *server);
