// Finds the peers behind a /dnsaddr/NAME that has no /p2p/ID. Each is then dialled at that address.
#pragma once

#include "exchange/p2p/address/multiaddr.h"
#include "runtime/net/dns.h"

enum { DNSADDR_MAX_PEERS = 16 }; // the rest are left out

// Called once, within a bounded time and never inside dnsaddr_find_peers; the search has left its
// list by then. There is at least one id, or else an error.
typedef void dnsaddr_callback(void *context, const struct multiaddr *address,
                              const struct peer_id *ids, size_t count, const struct error *error);

// The search is in `searches` while it runs.
void dnsaddr_find_peers(struct list *searches, struct dns *dns, const struct multiaddr *address,
                        dnsaddr_callback *done, void *context);
void dnsaddr_cancel_all(struct list *searches);

// The TXT records of a /dnsaddr address.
struct dns_query *dnsaddr_find_records(struct dns *dns, const struct multiaddr *address,
                                       dns_callback *done, void *context);
