// Bitswap without sockets. The engine trades with peers through a transport: libp2p streams in
// the product (bitswap.c), and links on a virtual clock in the simulation.
//
// The transport calls nothing here from inside one of its own functions.
#pragma once

#include "exchange/bitswap/bitswap.h"
#include "exchange/bitswap/message.h"
#include "exchange/source/source.h"
#include "runtime/base/table.h"

// Two ordered ways out to a peer, so that wants never queue behind blocks or the upload limit.
enum outbound { OUTBOUND_CONTROL, OUTBOUND_BLOCKS, OUTBOUND_COUNT };

struct engine;
struct bitswap_peer;

struct engine_transport {
    // Leads to bitswap_peer_connected or bitswap_peer_unreachable, also if it is connected already.
    void (*dial)(struct bitswap_peer *peer);
    // Opens the outbound if need be. `bytes` are copied, or else lie within `owner`.
    void (*write)(struct bitswap_peer *peer, enum outbound outbound, struct view bytes,
                  struct blob *owner_or_null);
    size_t (*queued_bytes)(const struct bitswap_peer *peer, enum outbound outbound);
    // Discards what is queued, if anything is.
    void (*close)(struct bitswap_peer *peer, enum outbound outbound);
    // Of every kind, so that it shows a message that is still on its way.
    uint64_t (*received_bytes)(const struct bitswap_peer *peer);
    void (*ban)(struct bitswap_peer *peer, const char *reason);
    // Its source has been released, or it was disconnected without one. If it is now neither a
    // source nor connected, the transport calls bitswap_peer_fini and frees it.
    void (*release)(struct bitswap_peer *peer);
    // Leads to bitswap_peer_disconnected, unless it could not be dialled again. Only a transport
    // that calls bitswap_peer_message_begun needs it.
    void (*disconnect)(struct bitswap_peer *peer, const char *reason);
    // A guess until measured. Only a transport that sets `speaks_delta` needs it.
    uint64_t (*round_trip_us)(const struct bitswap_peer *peer);
    // Whether this peer may have a block that others may not. May be NULL.
    bool (*lends)(const struct bitswap_peer *peer, const struct cid *cid);
};

// The blocks that are served: store_stat and store_get, or the like.
struct block_reader {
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
    struct block_reader reader;  // all zeroes to serve nothing
    struct block_reader lent;    // in its place, where the transport's `lends` says so
    bitswap_loss_callback *lost; // may be NULL
    void *loss_context;
    struct traffic traffic;

    struct task serving;
    struct list ready;    // peers with wants to answer, in turn
    struct list waiting;  // peers that wait for `queued_bytes` to fall
    struct list reading;  // wants whose blocks the store is reading
    struct table awaited; // wants for blocks that we lack, by multihash
    size_t want_count, queued_bytes;
    size_t query_bytes, packing_bytes;
    struct rate_limit compression_limit;
    struct table offers; // our wants that may come in pieces: see reuse.h
};

struct outbound_state {
    bool is_open;
    size_t queued_bytes; // when last seen
    uint64_t moved_ms;   // when it was last written while empty, or drained
};

// What we ask of a peer.
struct client_state {
    struct buffer wantlist; // entries that have yet to leave
    bool has_cancels;
    int32_t priority;
    struct history *history;
    int32_t blocks_owed;
    uint32_t strays;
    uint64_t stray_ms;
    uint64_t strays_excused_until_ms; // a stray may answer a question that the history has lost
    bool is_lying;                    // it has answered with wrong data
    uint64_t message_ms, received_ms, seen_bytes;
    struct task flush;
};

// What a peer asks of us.
struct ledger {
    struct table wants; // by CID; each is in one of these, or being read
    struct list probes; // want-haves
    struct heap queue;  // want-blocks, highest priority first
    struct list misses; // oldest first
    uint64_t arrivals;
    size_t query_bytes;
    struct cid last_queued; // of the blocks in its outbound
    struct link turn;
};

// Whether its messages get in each other's way: see slow_link.h.
struct slow_link {
    uint32_t under_way;
    bool sends_in_order;
    bool has_had_grace; // in this period
    uint64_t seen_bytes;
    struct timer period;
};

// See packer.h.
struct packer {
    bool wants_compression;
    struct pack_job *open_job; // this turn's
    struct list jobs, running; // in order; those of them that are on the pool
    size_t bytes;
};

// See unpacker.h.
struct unpacker {
    bool is_near;
    bool has_asked;       // for compression, on this connection
    bool has_failed;      // a frame was bad, so no more are read
    uint64_t plain_bytes; // that may yet come slowly before we want compression
    uint64_t stretch_began_us, stretch_began_bytes;
    struct list jobs;
    size_t bytes;
};

// See pieces.h.
struct pieces {
    struct table by_cid, by_tag;
    struct list jobs;
    uint64_t tags;
    uint64_t recent_block_bytes, recent_wire_bytes; // of the blocks that it was asked about
};

// The transport embeds one for each peer that is a source or has spoken Bitswap.
struct bitswap_peer {
    struct engine *engine;
    struct source source; // valid while it has references
    enum bitswap_version version;
    bool is_connected, is_banned;
    // Set by the transport, for this connection.
    bool speaks_delta, is_unidentified;
    struct outbound_state outbounds[OUTBOUND_COUNT];
    struct timer outbound_check;
    struct traffic traffic;
    struct client_state client;
    struct ledger ledger;
    struct slow_link slow_link;
    struct packer packer;
    struct unpacker unpacker;
    struct pieces pieces;
};

void engine_init(struct engine *engine, struct runtime *runtime,
                 const struct engine_transport *transport, struct block_reader reader);
// Every peer must have been finished.
void engine_fini(struct engine *engine);
void engine_block_added(struct engine *engine, const struct block *block);
struct bitswap_stats engine_stats(const struct engine *engine,
                                  const struct bitswap_peer *peer_or_null);

void bitswap_peer_init(struct bitswap_peer *peer, struct engine *engine);
void bitswap_peer_fini(struct bitswap_peer *peer);
bool bitswap_peer_is_source(const struct bitswap_peer *peer);
// Retained for the caller.
struct source *bitswap_peer_source(struct bitswap_peer *peer, const char *name);

void bitswap_peer_connected(struct bitswap_peer *peer);
// A dial failed, or a stream could not be opened.
void bitswap_peer_unreachable(struct bitswap_peer *peer, const char *reason);
// It does not speak Bitswap.
void bitswap_peer_unfit(struct bitswap_peer *peer, const char *reason);
// May release it.
void bitswap_peer_disconnected(struct bitswap_peer *peer, const char *reason);
void bitswap_peer_speaks(struct bitswap_peer *peer, enum bitswap_version version);
// Around the first message of each of its streams, whether that comes whole or is lost.
// `sends_in_order` if it is known to finish one block before it begins the next.
void bitswap_peer_message_begun(struct bitswap_peer *peer, bool sends_in_order);
void bitswap_peer_message_ended(struct bitswap_peer *peer);
// False if the message is malformed.
MUST_CHECK bool bitswap_peer_receive(struct bitswap_peer *peer, struct blob *message);
// Bytes have left the outbound, or were lost with it.
void bitswap_peer_drained(struct bitswap_peer *peer, enum outbound outbound);
