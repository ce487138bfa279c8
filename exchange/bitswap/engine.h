// Bitswap without sockets. The engine trades with partners through a transport: libp2p streams in
// the product (bitswap.c), and links on a virtual clock in the simulation.
//
// The transport calls nothing here from inside one of its own functions.
#pragma once

#include "exchange/bitswap/bitswap.h"
#include "exchange/bitswap/message.h"
#include "exchange/source/source.h"
#include "runtime/base/table.h"

// Two ordered ways out to a partner, so that wants never queue behind blocks or the upload limit.
enum lane { LANE_CONTROL, LANE_BLOCKS, LANE_COUNT };

struct engine;
struct partner;

struct engine_transport {
    // Leads to partner_connected or partner_unreachable, also if it is connected already.
    void (*dial)(struct partner *partner);
    // Opens the lane if need be. `bytes` are copied, or else lie within `owner`.
    void (*write)(struct partner *partner, enum lane lane, struct view bytes,
                  struct blob *owner_or_null);
    size_t (*queued_bytes)(const struct partner *partner, enum lane lane);
    // Discards what is queued, if anything is.
    void (*close)(struct partner *partner, enum lane lane);
    // Of every kind, so that it shows a message that is still on its way.
    uint64_t (*received_bytes)(const struct partner *partner);
    void (*ban)(struct partner *partner, const char *reason);
    // Its source has been released, or it was disconnected without one. If it is now neither a
    // source nor connected, the transport calls partner_fini and frees it.
    void (*let_go)(struct partner *partner);
    // Leads to partner_disconnected, unless it could not be dialled again. Only a transport that
    // calls partner_message_begun needs it.
    void (*hang_up)(struct partner *partner, const char *reason);
};

// The blocks that are served: store_stat and store_get, or the like.
struct engine_shelf {
    enum store_result (*stat)(void *context, struct task *task, const struct cid *cid,
                              struct store_entry *entry);
    enum store_result (*get)(void *context, struct task *task, const struct cid *cid,
                             struct block **block, struct store_op **op);
    void *context;
};

// Bytes in this second and the one before.
struct meter {
    uint64_t second, bytes, previous_bytes;
};

struct traffic {
    uint64_t sent_bytes, useful_bytes, duplicate_bytes;
    struct meter sending, receiving;
};

struct engine {
    struct runtime *runtime;
    const struct engine_transport *transport;
    struct engine_shelf shelf; // all zeroes to serve nothing
    struct traffic traffic;

    struct task serving;
    struct list ready;    // partners with wants to answer, in turn
    struct list starved;  // partners that wait for `queued_bytes` to fall
    struct list reading;  // wants whose blocks the store is reading
    struct table awaited; // wants for blocks that we lack, by multihash
    size_t want_count, queued_bytes;
};

struct lane_state {
    bool is_open;
    size_t queued_bytes; // when last seen
    uint64_t moved_ms;   // when it was last written while empty, or drained
};

// What we ask of a partner.
struct asking {
    struct buffer wantlist; // entries that have yet to leave
    bool has_cancels;
    int32_t priority;
    struct history *history;
    int32_t blocks_owed;
    uint32_t strays;
    uint64_t stray_ms;
    uint64_t amnesty_until_ms; // a stray may answer a question that the history has lost
    bool is_exposed;           // as having answered with wrong data
    uint64_t message_ms, trickle_ms, seen_bytes;
    struct task flush;
};

// What a partner asks of us.
struct ledger {
    struct table wants; // by CID; each is in one of these, or being read
    struct list probes; // want-haves
    struct heap queue;  // want-blocks, highest priority first
    struct list misses; // oldest first
    uint64_t arrivals;
    struct cid last_queued; // of the blocks in its lane
    struct link turn;
};

// Whether its messages get in each other's way: see jam.h.
struct slow_link {
    uint32_t under_way;
    bool sends_in_order;
    bool has_had_grace; // in this period
    uint64_t seen_bytes;
    struct timer period;
};

// The transport embeds one for each peer that is a source or has spoken Bitswap.
struct partner {
    struct engine *engine;
    struct source source; // valid while it has references
    enum bitswap_version version;
    bool is_connected, is_banned;
    struct lane_state lanes[LANE_COUNT];
    struct timer lane_check;
    struct traffic traffic;
    struct asking asking;
    struct ledger ledger;
    struct slow_link jam;
};

void engine_init(struct engine *engine, struct runtime *runtime,
                 const struct engine_transport *transport, struct engine_shelf shelf);
// Every partner must have been finished.
void engine_fini(struct engine *engine);
void engine_block_added(struct engine *engine, const struct block *block);
struct bitswap_stats engine_stats(const struct engine *engine,
                                  const struct partner *partner_or_null);

void partner_init(struct partner *partner, struct engine *engine);
void partner_fini(struct partner *partner);
bool partner_is_source(const struct partner *partner);
// Retained for the caller.
struct source *partner_source(struct partner *partner, const char *name);

void partner_connected(struct partner *partner);
// A dial failed, or a stream could not be opened.
void partner_unreachable(struct partner *partner, const char *reason);
// It does not speak Bitswap.
void partner_unfit(struct partner *partner, const char *reason);
// May let go of it.
void partner_disconnected(struct partner *partner, const char *reason);
void partner_speaks(struct partner *partner, enum bitswap_version version);
// Around the first message of each of its streams, whether that comes whole or is lost.
// `sends_in_order` if it is known to finish one block before it begins the next.
void partner_message_begun(struct partner *partner, bool sends_in_order);
void partner_message_ended(struct partner *partner);
// False if the message is malformed.
MUST_CHECK bool partner_receive(struct partner *partner, struct blob *message);
// Bytes have left the lane, or were lost with it.
void partner_lane_drained(struct partner *partner, enum lane lane);
