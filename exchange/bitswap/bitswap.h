// Bitswap 1.2.0, 1.1.0 and 1.0.0 over a host: each peer is a source for the scheduler, and, if
// there is a store to serve, is served from it.
#pragma once

#include "blockstore/store.h"
#include "blockstore/store/audience.h"
#include "exchange/p2p/host.h"

struct bitswap;
struct source;
struct table;

// With no store, every want is answered with DONT_HAVE or silence.
struct bitswap *bitswap_new(struct runtime *runtime, struct host *host,
                            struct store *served_or_null, enum audience peers_audience);
// Every source must have been released.
void bitswap_close(struct bitswap *bitswap);

// The peer's one source, retained for the caller. It dials when the scheduler asks it to, using the
// addresses given here and in earlier calls, each with its own reach, and the last proxies given.
// These may be NULL.
struct source *bitswap_source(struct bitswap *bitswap, const struct peer_id *id,
                              const struct multiaddr *addresses, size_t address_count,
                              enum reach reach, const struct proxies *proxies);

// For reuse_options.
struct table *bitswap_offers(struct bitswap *bitswap);

// Where `lends` says so, a peer gets a private block too, even from a node that serves nothing
// else.
typedef bool bitswap_lender(void *context, const struct peer_id *id, const struct cid *cid);
void bitswap_lend(struct bitswap *bitswap, struct store *store, bitswap_lender *lends_or_null,
                  void *context);

// Told the cause when a block that a peer wants was in the store, and could not be read.
typedef void bitswap_loss_callback(void *context, const struct error *cause);
void bitswap_watch_losses(struct bitswap *bitswap, bitswap_loss_callback *lost_or_null,
                          void *context);

// The store now holds this block: peers that are waiting for it get it.
void bitswap_block_added(struct bitswap *bitswap, struct block *block);

struct bitswap_stats {
    uint64_t sent_bytes, useful_bytes, duplicate_bytes; // of blocks
    uint64_t send_rate, receive_rate;                   // bytes a second, lately
    uint64_t wants_held;                                // peers' wants that wait with us
};

// Of one peer, or with NULL of all, past ones included.
struct bitswap_stats bitswap_stats(const struct bitswap *bitswap, const struct peer_id *id_or_null);
