// The taking side: tells the neighbours what the fetch wants, and hands it their offers.
#include "exchange/swarm/state.h"

#include <stdlib.h>

#define EVERYBODY UINT64_MAX

static void tell(const struct swarm_block *block, uint64_t slots, enum swarm_record_type type)
{
    const struct swarm_record record = { .type = type,
                                         .block = { block->key, block->bytes, block->is_urgent } };
    for (; slots != 0; slots &= slots - 1) {
        struct neighbour *neighbour = block->swarm->slots[__builtin_ctzll(slots)];
        if (neighbour != NULL)
            neighbour_send(neighbour, &record);
    }
}

static void close_to_offers(struct swarm_block *block)
{
    free(block->wanted);
    block->wanted = NULL;
}

static bool on_opened(void *swarm, const struct cid *cid, uint32_t bytes, bool is_urgent)
{
    struct swarm_block *block = swarm_block_for(swarm, swarm_key_of(cid));
    if (block == NULL || block->wanted != NULL)
        return false;
    block->wanted = NEW(struct cid);
    *block->wanted = *cid;
    block->bytes = bytes;
    block->is_urgent = is_urgent;
    tell(block, block->senders, SWARM_CANCEL);
    block->senders = 0;
    tell(block, EVERYBODY, SWARM_WANT);
    swarm_block_settle(block);
    return true;
}

static void on_asked(void *swarm, const struct cid *cid)
{
    struct swarm_block *block = swarm_block_find(swarm, swarm_key_of(cid));
    close_to_offers(block);
    tell(block, EVERYBODY, SWARM_TAKEN);
    swarm_block_settle(block);
}

static void on_ended(void *context, const struct cid *cid, bool has_arrived)
{
    struct swarm *swarm = context;
    struct swarm_block *block = swarm_block_find(swarm, swarm_key_of(cid));
    if (block == NULL)
        return;
    if (block->wanted != NULL && cid_equal(block->wanted, cid)) {
        close_to_offers(block);
        tell(block, EVERYBODY, SWARM_CANCEL);
    }
    swarm->is_starved &= !has_arrived || block->senders == 0;
    tell(block, block->senders, has_arrived ? SWARM_DONE : SWARM_CANCEL);
    block->senders = 0;
    swarm_block_settle(block);
}

static bool is_taken(void *swarm, const struct cid *cid)
{
    const struct swarm_block *block = swarm_block_find(swarm, swarm_key_of(cid));
    return block != NULL && block->is_taken;
}

static void on_sources_changed(void *swarm)
{
    swarm_note_news(swarm);
}

const struct fetch_swarm_events swarm_fetch_events = { on_opened, on_asked, on_ended, is_taken,
                                                       on_sources_changed };

void wants_send_all(struct neighbour *neighbour)
{
    TABLE_EACH (struct swarm_block, block, &neighbour->swarm->blocks, entry) {
        if (block->wanted != NULL)
            tell(block, slot_bit(neighbour), SWARM_WANT);
    }
}

void wants_take_offer(struct neighbour *neighbour, uint32_t key)
{
    struct swarm *swarm = neighbour->swarm;
    struct swarm_block *block = swarm_block_find(swarm, key);
    if (block == NULL || block->wanted == NULL)
        return; // what we said when that became so has crossed the offer, and declines it
    if (!fetch_take_offer(swarm->fetch, block->wanted, neighbour->source)) {
        neighbour_name_block(neighbour, SWARM_CANCEL, key);
        return;
    }
    close_to_offers(block);
    block->senders |= slot_bit(neighbour);
    tell(block, slot_bit(neighbour), SWARM_ACCEPT);
    tell(block, ~slot_bit(neighbour), SWARM_TAKEN);
}

void wants_forget_all(struct swarm *swarm)
{
    TABLE_EACH (struct swarm_block, block, &swarm->blocks, entry) {
        if (block->wanted == NULL && block->senders == 0)
            continue;
        close_to_offers(block);
        block->senders = 0;
        swarm_block_settle(block);
    }
}
