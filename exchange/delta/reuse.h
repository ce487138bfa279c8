// One fetch's use of old data. It stands between the fetch's misses and the network:
//
//   - A leaf is first guessed: at the start of an old file of its file's size, or lying in the old
//     data as the leaves before it did. A guess that hashes to the CID needs no peer at all.
//   - The rest go to the network, a file's few at a time, since each that comes may show where the
//     next ones lie. They are offered to the sources that can send them in pieces.
//
// No event is raised inside a call to this interface.
#pragma once

#include "blockstore/ipld/block.h"
#include "exchange/delta/old_index.h"
#include "runtime/base/table.h"

struct reuse;
struct reuse_want;
struct source;

struct reuse_events {
    void (*found)(void *context, struct block *block); // verified and borrowed; the want is over
    void (*must_fetch)(void *context, const struct cid *cid);
    bool (*names)(void *context, const struct source *source); // whether this fetch's user did
};

struct reuse_options {
    struct old_data *old; // taken over
    struct table *offers; // the node's, in which sources look for wants
    bool is_related;      // some of what is fetched is known to be in it
    // Whether any peer may learn what is in it. If not, only those that the user named are asked
    // for pieces, since which ones we lack tells a peer which we have.
    bool is_open_to_all;
};

struct reuse *reuse_new(const struct reuse_options *options, const struct reuse_events *events,
                        void *context);
// Accepts NULL.
void reuse_free(struct reuse *reuse);
// For each block of the fetch, wherever it came from.
void reuse_note_block(struct reuse *reuse, const struct block *block);
// Whether the next want is worth passing through it even if that is not known to be a leaf.
bool reuse_expects_root(const struct reuse *reuse);
// Leads to one event. A CID is wanted once at a time. The hint is 0 for such a root.
void reuse_want(struct reuse *reuse, const struct cid *cid, size_t size_hint);
// It has come from the network, or with NULL, has failed or is no longer wanted. Takes any CID,
// and no reuse.
void reuse_end_want(struct reuse *reuse, const struct cid *cid, const struct block *block_or_null);
uint64_t reuse_bytes(const struct reuse *reuse);

// For sources. An offer is valid until control returns to the loop.

struct reuse_offer {
    struct reuse_want *want; // NULL if there is none
    const struct old_index *index;
    int64_t expected; // where its body may start, or NO_POSITION
    size_t max_bytes;
    bool is_unlikely; // to have any piece in the old data
};

struct reuse_offer reuse_find_offer(const struct table *offers, const struct cid *cid,
                                    const struct source *source);
// It is asked for over a link on which a round trip costs more than many needless outlines do.
void reuse_note_far_source(struct reuse_want *want);
// With what rebuild_locate returned.
void reuse_note_outline(struct reuse_want *want, int64_t position);
void reuse_note_rebuilt(struct reuse_want *want, size_t reused_bytes);
void reuse_note_false(struct reuse_want *want);
