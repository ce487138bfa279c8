// One change to the store, from the call that asks for it to the commit that makes it durable.
#pragma once

#include "blockstore/store/format.h"

enum change_kind {
    CHANGE_PUT,            // stores a copy or a reference, and holds the block if there is a claim
    CHANGE_HOLD,           // adds a stored block to a claim
    CHANGE_TOUCH,          // marks a block as just used
    CHANGE_DROP,           // removes the damaged copy at entry.location
    CHANGE_DROP_REFERENCE, // removes the one at `key`, if it is still `reference`
    CHANGE_EVICT,          // removes the cached block with entry.lru_key
    CHANGE_SYNC,           // changes nothing, but ends after all that came before it
    CHANGE_VERIFY,         // the same, and checks the index and its journal
    CHANGE_PIN,
    CHANGE_UNPIN,
    CHANGE_RECORD,
};

// Who has the change decides who may touch it: while a pool job does, the loop only reads what the
// job leaves alone.
struct change {
    struct link link;
    enum change_kind kind;
    struct store_claim *claim;
    uint64_t hold_set; // the claim's, or 0
    enum audience claim_audience;
    struct store_op *op;
    size_t memory_bytes; // its share of the store's

    // Of a change to a block.
    struct link in_section; // while it is ready
    struct pending_block *pending;
    struct view multihash;
    struct block_record entry;
    enum audience audience;             // that the block's own is raised to
    struct reference_record *reference; // of a put to PLACE_FILE,
    struct blob *path;                  // with its file's
    struct block *block;                // of a put, until it can be read from the disk
    struct blob *origin; // the path of a file from which its data may be cloned, or NULL
    uint64_t origin_offset;
    bool has_old_copy; // `entry` is a stored copy, which will do if it has the same bytes
    bool has_met_pass; // so that each pass looks only at newer changes for ones without an LRU key
    bool has_lru_key;  // entry.lru_key is reserved for it
    bool has_failed;   // in the writer

    struct amount *counted_in; // where the store counts this put until it is committed

    // Of the others.
    struct buffer key, value;
    bool replaces; // a pin of that name, or a damaged journal

    // What the commit made of it.
    bool has_added_hold;
    bool is_missing; // the pin, or an intact journal
    uint64_t released_hold_set;
    struct error *refusal;
};

static inline bool change_is_in_segment(const struct change *change)
{
    return change->kind == CHANGE_PUT && change->entry.place == PLACE_SEGMENT;
}
