// The wants that peers have left with us: bounded, ordered, and found again when a block that we
// lacked turns up.
#pragma once

#include "exchange/bitswap/engine.h"

struct held_want {
    struct table_entry entry;
    struct bitswap_peer *peer; // NULL for an abandoned read
    struct link link;          // among its peer's probes or misses, or the engine's reads
    struct link in_awaited;
    struct store_op *read;
    struct blob *query; // NULL if the whole block is wanted
    uint64_t arrival;
    int32_t priority;
    struct heap_link in_queue;
    bool wants_have, wants_dont_have;
    uint8_t cid_length;
    uint8_t cid[]; // a struct cid would double the size
};

// Applies a want or a cancel. Past a bound, the peer's oldest miss makes room, or else the want
// is dropped, as Kubo and Helia do.
void ledger_take_entry(struct bitswap_peer *peer, const struct wantlist_entry *entry);
void ledger_clear(struct bitswap_peer *peer);

// The want-block to answer next, or NULL.
struct held_want *ledger_first(const struct bitswap_peer *peer);
struct cid held_want_cid(const struct held_want *want);
// Puts it in line to be answered, wherever it was.
void held_want_enqueue(struct held_want *want);
// Takes it out of any line.
void held_want_dequeue(struct held_want *want);
// Keeps it until the block is added.
void held_want_await(struct held_want *want, const struct cid *cid);
// A read cannot be stopped, so one that is under way stays among the engine's, abandoned. Otherwise
// a peer could start any number by cancelling each.
void held_want_free(struct held_want *want);
void abandoned_read_free(struct held_want *want);
// One of the wants that wait for this block, or NULL.
struct held_want *ledger_awaiting(const struct engine *engine, const struct cid *cid);
