// The records of format 1, as docs/internals/store-format.md describes them. Like LMDB's own pages,
// values are in the machine's byte order; numbers in keys are big-endian, so that they sort.
#pragma once

#include "blockstore/store.h"

enum {
    FORMAT_VERSION = 1,
    INLINE_MAX_BYTES = 1024, // small, since the index's mapped pages count as resident memory
    PAGE_BYTES = 4096,       // blocks in segments share no page, so each can be punched out alone
    SEGMENT_BYTES = 64 << 20,
    KEY_MAX_BYTES = CID_MAX_BYTES + PIN_MAX_NAME_BYTES,
};

enum index_table {
    INDEX_TOTALS,   // 0 -> struct store_totals; 1 + segment -> struct unindexed_record
    INDEX_BLOCKS,   // multihash -> struct block_record
    INDEX_INLINE,   // location -> data
    INDEX_CACHE,    // lru_key -> struct cache_record, least recently used first
    INDEX_HOLDS,    // hold_set, multihash -> nothing
    INDEX_LOST,     // multihash -> nothing, for blocks that are held but not stored
    INDEX_CLAIMS,   // hold_set -> struct claim_record; one that is not open is being released
    INDEX_PINS,     // root as CIDv1, name -> struct pin_record
    INDEX_NAMES,    // name -> key in INDEX_PINS
    INDEX_SEGMENTS, // segment -> bytes in use
    INDEX_FREED,    // location -> length, for what the last commit freed
    INDEX_RECORDS,  // enum store_table, key -> value
    INDEX_TABLE_COUNT,
};

enum { ENTRY_DAG_PB_LEAF = 1, ENTRY_LOST = 2 };

struct block_record {
    uint64_t location; // a key of INDEX_INLINE, or segment * SEGMENT_BYTES + offset
    uint64_t checksum;
    uint64_t lru_key; // its key in INDEX_CACHE, while nothing holds it
    uint32_t size;
    uint32_t holds;
    uint32_t flags;
    uint32_t seal; // a checksum of the rest: a damaged location must never be freed
};

struct cache_record {
    uint32_t size;
    uint8_t multihash[CID_MAX_BYTES]; // stored only as far as it goes
};

struct claim_record {
    uint64_t blocks, bytes;
    uint64_t first_bytes; // of the blocks that nothing held before this claim
};

struct pin_record {
    uint64_t hold_set, blocks, bytes;
    uint64_t root_version;
};

struct amount {
    uint64_t blocks, bytes;
    uint64_t footprint; // bytes with their padding
};

struct store_totals {
    struct amount held, cached;
    uint64_t claimed_bytes; // the sum of first_bytes
    uint64_t segment_bytes;
    uint64_t pins;
    uint64_t tail;  // the location after the last that was committed to a segment
    uint64_t clock; // the next lru_key; it advances by the size of each block that is stamped
    uint64_t next_inline, next_hold_set;
    uint64_t seal; // a checksum of the rest: segments are cut at `tail`
};

struct unindexed_record {
    uint64_t segment;
    uint8_t pages[SEGMENT_BYTES / PAGE_BYTES / 8]; // a bit for each, from the lowest
    uint64_t seal;                                 // a checksum of the rest: the pages are freed
};

struct index_key {
    size_t length;
    uint8_t bytes[KEY_MAX_BYTES];
};

static inline struct view key_view(const struct index_key *key)
{
    return view_of(key->bytes, key->length);
}

struct index_key key_of(struct view bytes);
struct index_key key_of_number(uint64_t number);
struct index_key key_of_hold(uint64_t hold_set, struct view multihash);
struct index_key key_of_pin(const struct cid *root, const char *name);
struct index_key key_of_record(enum store_table table, struct view key);
// The number that a key starts with, and optionally what follows it.
uint64_t key_number(struct view key, struct view *rest_or_null);

static inline bool is_inline(uint32_t size)
{
    return size <= INLINE_MAX_BYTES;
}

uint64_t footprint_of(uint32_t size);
void amount_add(struct amount *amount, uint32_t size);
void amount_subtract(struct amount *amount, uint32_t size);
struct amount amount_sum(struct amount a, struct amount b);
// What counts against the cache bound: the bytes, or more where padding is over a sixteenth.
uint64_t amount_charge(struct amount amount);

// Gives out the next place in the order of the cache.
uint64_t totals_take_lru_key(struct store_totals *totals, uint32_t size);

// Covers the name too, so that a damaged key cannot lead to another block's data.
uint64_t checksum_of(struct view multihash, struct view data);
bool entry_matches(const struct block_record *entry, struct view multihash, struct view data);
struct store_entry entry_describe(const struct block_record *entry);
void entry_seal(struct block_record *entry, struct view multihash);
void totals_seal(struct store_totals *totals);
bool totals_are_sealed(const struct store_totals *totals);

// These are false for a damaged record.
MUST_CHECK bool record_decode(struct view value, void *record, size_t size);
MUST_CHECK bool entry_decode(struct view multihash, struct view value, struct block_record *entry);
MUST_CHECK bool cache_record_decode(struct view value, uint32_t *size, struct view *multihash);
MUST_CHECK bool pin_decode(struct view key, struct view value, struct pin *pin, uint64_t *hold_set);
MUST_CHECK bool raw_cid_decode(struct view multihash, struct cid *cid);
// The raw CID, for messages.
struct cid_text multihash_format(struct view multihash);
