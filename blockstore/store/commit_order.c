// Chooses the ready changes of the next commit.
//
// The index is keyed by hash, so in a large one each change dirties pages of its own. When more are
// ready than one commit takes, commits therefore make a pass across the hashes, each taking all
// that is ready in the next few sections, so that its changes share pages. Changes to one block
// keep their order, and any other change waits for all that came before it. For 150,000 blocks of 2
// KiB this halves what is written, which is what unindexed_pages.c is the price of.
#include "blockstore/store/state.h"
#include "blockstore/store/unindexed_pages.h"

#include <sys/param.h>

// Beyond this few changes may share a page, so half as many go.
enum { LARGE_INDEX_BYTES = 64 << 20 };

static uint8_t section_of(struct view multihash)
{
    uint64_t code = 0;
    struct view digest;
    return view_take_varint(&multihash, &code) && view_take_prefixed(&multihash, &digest) &&
                   digest.length > 0
               ? digest.data[0]
               : 0;
}

void commit_order_add(struct store *store, struct change *change)
{
    list_append(&store->queue.ready, &change->link);
    if (change->pending != NULL)
        list_append(&store->queue.sections[section_of(change->multihash)], &change->in_section);
    if (change_is_in_segment(change))
        unindexed_pages_add(&store->log.unindexed, &change->entry);
}

void commit_order_put_back(struct store *store, struct change *change)
{
    list_prepend(&store->queue.ready, &change->link);
    if (change->pending != NULL)
        list_prepend(&store->queue.sections[section_of(change->multihash)], &change->in_section);
}

static void take(struct store *store, struct change *change)
{
    list_remove(&change->in_section);
    if (change_is_in_segment(change))
        unindexed_pages_remove(&store->log.unindexed, &change->entry);
    if (change->op != NULL && change->claim != NULL && change->claim->failure.status != STATUS_OK)
        change_fail(store, change, &change->claim->failure);
    else
        list_append(&store->commit.changes, &change->link);
}

// A section that is larger than a whole commit keeps its rest for the next pass.
static void take_next_sections(struct store *store, size_t limit)
{
    const struct list *taken = &store->commit.changes;
    do {
        struct list *section = &store->queue.sections[store->queue.next_section];
        if (taken->count > 0 && taken->count + section->count > limit)
            return;
        while (section->count > 0 && taken->count < limit)
            take(store, LIST_FIRST_OF(section, struct change, in_section));
        store->queue.next_section = (store->queue.next_section + 1) % HASH_SECTIONS;
    } while (store->queue.next_section > 0);
}

// Blocks that are evicted in the order in which they were written free long ranges, not single
// pages. A commit that fails forgets its clock, but also fails all these blocks.
static void reserve_lru_keys(struct store *store)
{
    struct link *first_new = list_last(&store->queue.ready);
    while (first_new != store->queue.ready.head &&
           !CONTAINER_OF(first_new->prev, struct change, link)->has_met_pass)
        first_new = first_new->prev;
    for (struct link *link = first_new; link != NULL; link = link->next) {
        struct change *change = CONTAINER_OF(link, struct change, link);
        change->has_met_pass = true;
        if (change->claim == NULL && !change->has_lru_key && change_is_in_segment(change)) {
            change->entry.lru_key = totals_take_lru_key(&store->commit.totals, change->entry.size);
            change->has_lru_key = true;
        }
    }
}

void commit_order_take_changes(struct store *store)
{
    struct commit *commit = &store->commit;
    const bool is_large = index_bytes(store->index) > LARGE_INDEX_BYTES;
    const size_t limit = is_large ? COMMIT_MAX_CHANGES / 2 : COMMIT_MAX_CHANGES;
    const bool takes_all = store->queue.ready.count <= limit;
    if (takes_all)
        store->queue.next_section = 0;
    else
        reserve_lru_keys(store);
    // Twice, since the pass's last sections may be empty.
    for (int tries = 0; !takes_all && tries < 2 && commit->changes.count == 0; tries++)
        take_next_sections(store, limit);
    const size_t in_order_of_hash = commit->changes.count;
    LIST_EACH (struct change, change, &store->queue.ready, link) {
        if (commit->changes.count == in_order_of_hash + limit ||
            (!takes_all && change->pending != NULL))
            break;
        take(store, change);
    }
    unindexed_pages_copy(&store->log.unindexed, &commit->unindexed);
}
