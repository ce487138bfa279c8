// A source is something that can be asked for blocks: a Bitswap peer or an HTTP gateway. Its kind
// embeds a struct source, takes orders from the scheduler through struct source_kind, and answers
// with source_report_* and source_receive. Windows, stall timers, retries and back-off are the
// scheduler's: a kind asks once and says what came of it.
//
// The two directions never nest. A kind must not report from inside an order (it uses a timer or
// task), and no order is given, nor the source freed, inside a report. Reports are always allowed:
// one about a block that is not asked for, or made while no fetch uses the source, is harmless.
#pragma once

#include "blockstore/ipld/block.h"
#include "runtime/async/runtime.h"

enum { SOURCE_NAME_BYTES = 128, SOURCE_BAN_MS = 10 * 60 * 1000 };

struct source;

enum source_question { QUESTION_BLOCK, QUESTION_HAVE };

struct source_kind {
    // Whether it is sending, or would send, only the small part of that block that we lack. May be
    // NULL.
    bool (*sends_little_of)(struct source *source, const struct cid *cid);
    // Leads to source_report_up or source_report_down, within a deadline. NULL for a kind that
    // connects as it asks: that one is asked at once, and counts as reached when it first answers.
    void (*connect)(struct source *source);
    // In the order that answers are wanted, many in one turn. A question is open until its block,
    // have, missing or retry is reported, or it is cancelled, or the source goes down.
    // QUESTION_BLOCK replaces an open QUESTION_HAVE. Never an identity CID.
    void (*ask)(struct source *source, const struct cid *cid, enum source_question question);
    // An open question has gone unanswered for long. NULL for a kind that cannot lose one.
    void (*remind)(struct source *source, const struct cid *cid, enum source_question question);
    // Whether an answer is on its way in, too slowly to have ended. NULL if the kind cannot tell.
    bool (*is_receiving)(struct source *source);
    // The same of one block. NULL for a kind that sends them in the order asked.
    bool (*is_receiving_block)(struct source *source, const struct cid *cid);
    // Unfinished answers included. It may start again from 0. NULL if the kind cannot tell.
    uint64_t (*received_bytes)(struct source *source);
    // The block is no longer wanted from here. It may also come for a question that has ended.
    void (*cancel)(struct source *source, const struct cid *cid);
    // The last reference has gone. Drops whatever is still open.
    void (*free)(struct source *source);
    // For source_receive_unnamed alone: the block that the data turned out to be, for the kind to
    // report, or NULL if the data is too large or cannot be named.
    void (*named)(struct source *source, struct block *block_or_null);
};

// The kind may change them at any time.
struct source_limits {
    uint32_t max_wants;     // open questions
    uint64_t max_bytes;     // expected of the open QUESTION_BLOCKs; one is always allowed
    uint64_t unpaced_bytes; // of those, how many will hardly load the link, and so need no window
    bool answers_have;      // whether it may be asked QUESTION_HAVE
    // It sends a block that it gets after saying "missing", until that is cancelled. Each such
    // block counts towards max_wants. Other sources are asked again from time to time.
    bool remembers_misses;
};

enum source_news {
    SOURCE_UP,
    SOURCE_DOWN,
    SOURCE_UNFIT,
    SOURCE_MISBEHAVED,
    SOURCE_BLOCK,
    SOURCE_HAVE,
    SOURCE_MISSING,
    SOURCE_RETRY,
    SOURCE_BUSY,
};

struct source_report {
    enum source_news news;
    const struct cid *cid;
    struct block *block;
    uint64_t delay_ms;
    const char *reason;
};

// The scheduler's end.
struct source_observer {
    // For SOURCE_BLOCK, returns whether the block was still wanted.
    bool (*report)(struct source_observer *observer, const struct source_report *report);
    bool (*relies_on)(struct source_observer *observer, const struct cid *cid); // may be NULL
    // About how much was asked of the source and is not reported yet. May be NULL.
    uint64_t (*awaited_bytes)(struct source_observer *observer);
};

struct source {
    const struct source_kind *kind;
    struct runtime *runtime;
    char name[SOURCE_NAME_BYTES]; // for messages, as "peer 12D3Koo..." or "https://host"
    struct source_limits limits;
    uint32_t references;
    struct source_observer *observer; // NULL while no fetch uses it
    struct list batches;              // of data that is being hashed
    struct check_batch *open_batch;   // the one that is still being filled
    struct task flush;
    struct timer gathering; // runs while the open batch waits to fill the lanes of the hash
    size_t unchecked_bytes;
    // By how much the blocks that it is about to report were shorter on the wire. The kind adds to
    // it, and the scheduler takes from it.
    uint64_t saved_bytes;
};

// With one reference, the caller's. A long name is cut.
void source_init(struct source *source, const struct source_kind *kind, struct runtime *runtime,
                 const char *name, struct source_limits limits);
struct source *source_retain(struct source *source);
// Data that is still being hashed does not keep the source alive: it is dropped.
void source_release(struct source *source);

// Whether the block is wanted, no other source is likely to be asked for it, and no rate limit
// holds it back: a kind may then fetch it before it is asked to.
bool source_is_relied_on(struct source *source, const struct cid *cid);

// Reasons are copied, and follow the source's name in messages: "connection refused", "HTTP 503".

void source_report_up(struct source *source);
// It could not be reached, or the connection was lost. Every open question is over, and the kind
// forgets them. It is tried again after a back-off.
void source_report_down(struct source *source, const char *reason);
// As down, but it is there and does not speak the protocol: that counts as never reached.
void source_report_unfit(struct source *source, const char *reason);
// As down, but it is not tried again for SOURCE_BAN_MS.
void source_report_misbehaviour(struct source *source, const char *reason);

void source_report_have(struct source *source, const struct cid *cid);
// It does not have the block. The reason may be NULL.
void source_report_missing(struct source *source, const struct cid *cid, const char *reason);
// This question failed, but may succeed later: a 5xx, a body cut short. `delay_ms` is how long the
// source wants this one block left alone, or 0.
void source_report_retry(struct source *source, const struct cid *cid, uint64_t delay_ms,
                         const char *reason);
// The same, but the source wants to be asked nothing at all for that long: a 429.
void source_report_busy(struct source *source, const struct cid *cid, uint64_t delay_ms,
                        const char *reason);
// A verified block, borrowed. Returns whether it was still wanted. source_receive calls this.
bool source_report_block(struct source *source, struct block *block);

// The answer to a QUESTION_BLOCK, not yet verified: `data` lies within `backing`, which is
// retained. It is hashed on the pool, small blocks in batches, and in a later turn reported as a
// block, or as misbehaviour if it is not `cid`. The kind is then done with the question; after
// misbehaviour the scheduler cancels the others.
void source_receive(struct source *source, const struct cid *cid, struct view data,
                    struct blob *backing);
// The same for data that comes with only a way to name it, as in Bitswap. See `named`.
void source_receive_unnamed(struct source *source, struct cid_prefix prefix, struct view data,
                            struct blob *backing);
