// What a swarm knows of each block, and the order in which they are offered.
#include "exchange/swarm/state.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    // Of all of a node's swarms, at about 200 bytes each. A member offers only what it remembers.
    MAX_REMEMBERED = 64 << 10,
    MAX_BLOCKS = 2 * MAX_REMEMBERED,
    // A seeder leaves the members this long, or this many transfers, to pass a block on.
    MIN_REST_MS = 1000,
    REST_TRANSFERS = 12,
    ROUNDS_MISSED = 8,
};

static bool goes_before(const struct heap_link *a_link, const struct heap_link *b_link)
{
    const struct swarm_block *a = CONTAINER_OF(a_link, struct swarm_block, in_heap);
    const struct swarm_block *b = CONTAINER_OF(b_link, struct swarm_block, in_heap);
    if (a->is_urgent != b->is_urgent)
        return a->is_urgent;
    // The rarest is the one that most neighbours want, or for a seeder, the one sent least.
    const int a_takers = __builtin_popcountll(a->takers);
    const int b_takers = __builtin_popcountll(b->takers);
    if (!a->swarm->is_seeder && a_takers != b_takers)
        return a_takers > b_takers;
    return a->copies != b->copies ? a->copies < b->copies : a->serial < b->serial;
}

struct swarm_block *swarm_block_find(const struct swarm *swarm, uint32_t key)
{
    return TABLE_FIND(&swarm->blocks, view_of(&key, sizeof key), struct swarm_block, entry);
}

struct swarm_block *swarm_block_for(struct swarm *swarm, uint32_t key)
{
    struct swarm_block *block = swarm_block_find(swarm, key);
    if (block != NULL || swarm->swarms->block_count >= MAX_BLOCKS)
        return block;
    block = NEW(struct swarm_block);
    *block = (struct swarm_block){ .swarm = swarm, .key = key, .serial = ++swarm->serial };
    table_add(&swarm->blocks, &block->entry, view_of(&block->key, sizeof block->key));
    swarm->swarms->block_count++;
    return block;
}

static void take_out_of_line(struct swarm_block *block)
{
    heap_remove(&block->swarm->to_offer, &block->in_heap, goes_before);
    list_remove(&block->waiting);
}

static void swarm_block_free(struct swarm_block *block)
{
    take_out_of_line(block);
    table_remove(&block->swarm->blocks, &block->entry);
    block->swarm->swarms->block_count--;
    free(block->wanted);
    free(block);
}

static bool must_rest(const struct swarm_block *block)
{
    const struct swarm *swarm = block->swarm;
    const uint64_t rest_ms = MAX(MIN_REST_MS, REST_TRANSFERS * swarm->window.latency_us / 1000);
    return swarm->is_seeder && block->copies > 0 &&
           swarm_now_ms(swarm) - block->offered_ms < rest_ms;
}

void swarm_block_settle(struct swarm_block *block)
{
    struct swarm *swarm = block->swarm;
    if (block->takers != 0 && must_rest(block)) {
        heap_remove(&swarm->to_offer, &block->in_heap, goes_before);
        if (block->waiting.list != &swarm->resting)
            list_append(&swarm->resting, &block->waiting);
    } else if (block->takers != 0 && (swarm->is_seeder || block->presence == BLOCK_STORED)) {
        list_remove(&block->waiting);
        heap_put(&swarm->to_offer, &block->in_heap, goes_before);
    } else if (block->takers != 0 || block->wanted != NULL || block->senders != 0) {
        take_out_of_line(block);
    } else if (block->presence != BLOCK_LACKED || block->copies > 0 || block->is_taken) {
        take_out_of_line(block);
        list_append(&swarm->swarms->remembered, &block->waiting);
    } else {
        swarm_block_free(block);
    }
}

void swarm_blocks_reconsider(struct list *waiting)
{
    while (waiting->count > 0)
        swarm_block_settle(LIST_POP(waiting, struct swarm_block, waiting));
}

void swarm_block_put_off(struct swarm_block *block)
{
    take_out_of_line(block);
    list_append(&block->swarm->put_off, &block->waiting);
}

// Nobody got it from the one that we sent it to, who now waits some rounds for the next.
static void write_off_copy(struct swarm_block *block)
{
    struct neighbour *taker = block->swarm->slots[block->last_taker];
    if (taker != NULL)
        taker->offered_serial = block->swarm->serial + ROUNDS_MISSED * block->swarm->link_count;
    block->copies = 0;
}

void swarm_blocks_age(struct swarm *swarm)
{
    LIST_EACH (struct swarm_block, block, &swarm->resting, waiting) {
        if (must_rest(block))
            break;
        if (!block->is_taken)
            write_off_copy(block);
        swarm_block_settle(block);
    }
    struct list *remembered = &swarm->swarms->remembered;
    while (remembered->count > MAX_REMEMBERED)
        swarm_block_free(LIST_POP(remembered, struct swarm_block, waiting));
}

void swarm_blocks_forget_neighbour(const struct neighbour *neighbour)
{
    const uint64_t bit = slot_bit(neighbour);
    TABLE_EACH (struct swarm_block, block, &neighbour->swarm->blocks, entry) {
        if (((block->takers | block->senders) & bit) == 0)
            continue;
        block->takers &= ~bit;
        block->senders &= ~bit;
        swarm_block_settle(block);
    }
}

void swarm_blocks_free(struct swarm *swarm)
{
    TABLE_EACH (struct swarm_block, block, &swarm->blocks, entry)
        swarm_block_free(block);
    heap_fini(&swarm->to_offer);
}

void swarm_note_arrival(struct swarm *swarm, const struct cid *cid, enum audience audience)
{
    const enum audience least = swarm->options.is_private ? AUDIENCE_PRIVATE : AUDIENCE_PUBLIC;
    struct swarm_block *block =
        audience >= least ? swarm_block_for(swarm, swarm_key_of(cid)) : NULL;
    if (block == NULL)
        return;
    block->presence = BLOCK_ARRIVED;
    block->multihash = fingerprint_of(cid_multihash(cid));
    swarm_block_settle(block);
}

static struct swarm_block *find_arrived(const struct swarm *swarm, const struct cid *cid)
{
    struct swarm_block *block = swarm_block_find(swarm, swarm_key_of(cid));
    if (block == NULL || block->presence == BLOCK_LACKED)
        return NULL;
    const struct fingerprint multihash = fingerprint_of(cid_multihash(cid));
    return multihash.low == block->multihash.low && multihash.high == block->multihash.high ? block
                                                                                            : NULL;
}

void swarms_block_stored(struct swarms *swarms, const struct cid *cid)
{
    LIST_EACH (struct swarm, swarm, &swarms->fetching, link) {
        struct swarm_block *block = find_arrived(swarm, cid);
        if (block == NULL)
            continue;
        block->presence = BLOCK_STORED;
        swarm_block_settle(block);
        swarm_wake(swarm);
    }
}

bool swarms_lend(const struct swarms *swarms, const struct peer_id *id, const struct cid *cid)
{
    LIST_EACH (struct swarm, swarm, &swarms->fetching, link) {
        const struct neighbour *neighbour =
            find_arrived(swarm, cid) != NULL ? neighbour_find(swarm, id) : NULL;
        if (neighbour != NULL && neighbour->state == NEIGHBOUR_LINKED && !neighbour->is_seeder)
            return true;
    }
    return false;
}
