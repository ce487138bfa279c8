// Putting a block, as a copy or as a reference.
#include "blockstore/store/state.h"

#include <assert.h>

// What is waiting beyond the size of the cache would be written only to be evicted.
static void shed_waiting_cache(struct store *store)
{
    LIST_EACH (struct change, change, &store->queue.incoming, link) {
        if (amount_charge(store->uncommitted.waiting_cache) <= store->cache_bytes)
            break;
        if (change->counted_in == &store->uncommitted.waiting_cache)
            change_discard(store, change);
    }
}

static void submit_put(struct store *store, struct change *put, struct store_claim *claim,
                       enum audience audience)
{
    put->audience = audience;
    if (claim != NULL)
        change_set_claim(put, claim);
    change_submit(store, put);
}

static struct change *change_of_copy(struct store *store, struct block *block)
{
    const struct block_record entry = { .size = (uint32_t)block->data.length,
                                        .place = (uint8_t)place_for_copy(block->data.length),
                                        .is_dag_pb_leaf = block_is_dag_pb_leaf(block->data) };
    struct change *put = change_of_block(store, CHANGE_PUT, cid_multihash(&block->cid), &entry);
    // A small block stays in memory until a pass reaches it, and must not keep its message there.
    const bool is_copied = entry.place == PLACE_INDEX && block->backing->length > entry.size;
    put->block = is_copied ? block_new(&block->cid, block->data, NULL) : block_retain(block);
    return put;
}

static void put_new(struct store *store, struct block *block, struct store_claim *claim,
                    enum audience audience, bool is_held)
{
    const bool is_cache = claim == NULL && !is_held;
    struct change *put = change_of_copy(store, block);
    reflink_prepare(store, put);
    submit_put(store, put, claim, audience);
    change_count_in(put, is_cache ? &store->uncommitted.waiting_cache : &store->uncommitted.held);
    if (is_cache)
        shed_waiting_cache(store);
}

// As far as that shows without reading a segment.
static bool is_known_right(struct store *store, const struct block *block,
                           const struct found_block *found)
{
    const struct view multihash = cid_multihash(&block->cid);
    struct view data;
    if (found->in_memory != NULL)
        return view_equal(found->in_memory->data, block->data);
    if (found->put != NULL)
        return entry_matches(&found->entry, multihash, block->data);
    return found->entry.place == PLACE_INDEX &&
           read_inline(store, multihash, &found->entry, &data) && view_equal(data, block->data);
}

// Whoever puts a block may then delete the original, so a stored copy is compared, not trusted.
static void put_again(struct store_claim *claim, struct block *block, enum audience audience,
                      const struct found_block *found)
{
    struct store *store = claim->store;
    const struct view multihash = cid_multihash(&block->cid);
    if (claim_holds(claim, multihash, found) || is_known_right(store, block, found)) {
        claim_hold(claim, multihash, found);
        if (audience > found->entry.audience)
            read_note_use(store, multihash, found, audience);
        return;
    }
    struct change *put = change_of_copy(store, block);
    put->has_old_copy = found->put == NULL && found->entry.size == put->entry.size;
    put->entry.location = found->entry.location;
    put->entry.head_bytes = found->entry.head_bytes;
    put->entry.checksum = found->entry.checksum;
    submit_put(store, put, claim, audience);
}

enum store_result store_put(struct store *store, struct task *task, struct block *block,
                            struct store_claim *claim_or_null, enum audience audience,
                            struct error *error)
{
    struct store_claim *claim = claim_or_null;
    if (claim != NULL && !claim_check_takes_more(claim, error))
        return STORE_FAILED;
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    const struct view multihash = cid_multihash(&block->cid);
    struct found_block found;
    const bool is_found = read_find(store, multihash, &found);
    // Held copies have no bound, so cache must not take the place of a pin's files.
    const bool is_held = found.entry.holds > 0 || (found.put != NULL && found.put->claim != NULL);
    if (!is_found || (found.entry.place == PLACE_FILE && (claim != NULL || !is_held)))
        put_new(store, block, claim, audience, is_held);
    else if (claim != NULL)
        put_again(claim, block, audience, &found);
    else
        read_note_use(store, multihash, &found, audience);
    store_release(store);
    return STORE_DONE;
}

static struct change *change_of_reference(struct store *store, const struct cid *cid,
                                          const struct leaf_in_file *range)
{
    const struct view path = view_of_string(range->path);
    if (store->last_path == NULL || !view_equal(blob_view(store->last_path), path)) {
        blob_release(store->last_path);
        store->last_path = blob_copy(path);
        store->next_file++;
    }
    const struct view framing[] = { range->head, range->tail };
    const size_t framing_bytes = views_length(framing, COUNT_OF(framing));
    assert(framing_bytes <= LEAF_MAX_FRAMING_BYTES);
    const struct block_record entry = { .size = range->length + (uint32_t)framing_bytes,
                                        .place = PLACE_FILE,
                                        .is_dag_pb_leaf = cid->codec == CODEC_DAG_PB };
    struct change *put = change_of_block(store, CHANGE_PUT, cid_multihash(cid), &entry);
    put->path = blob_retain(store->last_path);
    put->reference = NEW(struct reference_record);
    put->reference->file = store->next_file - 1;
    put->reference->offset = range->offset;
    put->reference->head_bytes = (uint8_t)range->head.length;
    put->reference->tail_bytes = (uint8_t)range->tail.length;
    views_gather(framing, COUNT_OF(framing), put->reference->framing);
    return put;
}

enum store_result store_put_reference(struct store *store, struct task *task, const struct cid *cid,
                                      const struct leaf_in_file *range,
                                      struct store_claim *claim_or_null, enum audience audience,
                                      struct error *error)
{
    struct store_claim *claim = claim_or_null;
    if (claim != NULL && !claim_check_takes_more(claim, error))
        return STORE_FAILED;
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    const struct view multihash = cid_multihash(cid);
    struct found_block found;
    const bool is_found = read_find(store, multihash, &found);
    references_note_readable(store, cid, true);
    const bool has_copy = is_found && is_copy(&found.entry);
    if (claim != NULL && (has_copy || (is_found && claim_holds(claim, multihash, &found))))
        claim_hold(claim, multihash, &found);
    else if (!has_copy)
        submit_put(store, change_of_reference(store, cid, range), claim, audience);
    store_release(store);
    return STORE_DONE;
}
