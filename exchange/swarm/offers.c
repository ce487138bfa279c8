// The giving side. Only a sender knows when its link has room, so it chooses what goes next and to
// whom. A few blocks at a time then leave at the link's full speed, and each is soon passed on.
#include "exchange/scheduler/pace.h"
#include "exchange/swarm/state.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_WANTS_PER_NEIGHBOUR = 8192,
    MIN_OFFERS = 2, // so that one is being sent while the next is agreed
    MAX_OFFERS = 1024,
    MAX_WINDOW_BYTES = 16 << 20,
    OFFER_OVERHEAD_BYTES = 128,
    TURN_BYTES = 64 << 10, // small blocks go in runs of this much, and so share their messages
    SLACK_US = 40000,      // covers the store at both ends, and busy turns
    MIN_OVERDUE_US = 300000,
};

struct offer {
    struct table_entry entry;
    struct link in_window;
    struct neighbour *neighbour;
    uint32_t key, bytes;
    uint64_t made_us, delivered_bytes;
};

static uint64_t now_us(const struct swarm *swarm)
{
    return runtime_now_us(swarm->swarms->runtime);
}

static struct offer *offer_find(const struct neighbour *neighbour, uint32_t key)
{
    return TABLE_FIND(&neighbour->offers, view_of(&key, sizeof key), struct offer, entry);
}

void offers_review_neighbour(struct neighbour *neighbour)
{
    struct swarm *swarm = neighbour->swarm;
    const bool was_closed = (swarm->closed & slot_bit(neighbour)) != 0;
    if (neighbour->overdue_count > 0 || neighbour->is_free || neighbour->is_finished ||
        neighbour->is_seeder) {
        swarm->closed |= slot_bit(neighbour);
    } else if (was_closed) {
        swarm->closed &= ~slot_bit(neighbour);
        swarm_blocks_reconsider(&swarm->put_off);
    }
}

static void leave_window(struct offer *offer)
{
    offer->neighbour->swarm->window.bytes -= offer->bytes;
    list_remove(&offer->in_window);
}

static void offer_end(struct offer *offer, bool has_left_a_copy)
{
    struct neighbour *neighbour = offer->neighbour;
    struct swarm_block *block = swarm_block_find(neighbour->swarm, offer->key);
    if (!has_left_a_copy && block != NULL && block->copies > 0) {
        block->copies--;
        swarm_block_settle(block);
    }
    if (offer->in_window.list != NULL)
        leave_window(offer);
    else
        neighbour->overdue_count--;
    table_remove(&neighbour->offers, &offer->entry);
    free(offer);
    offers_review_neighbour(neighbour);
}

void offers_withdraw_all(struct neighbour *neighbour)
{
    TABLE_EACH (struct offer, offer, &neighbour->offers, entry)
        offer_end(offer, false);
}

// An offer takes two round trips at the least, so a window of three grows until the link is full.
static void measure(const struct offer *offer)
{
    struct swarm *swarm = offer->neighbour->swarm;
    struct offer_window *window = &swarm->window;
    const uint64_t latency_us = MAX(now_us(swarm) - offer->made_us, 1);
    const uint64_t target_us = 3 * MIN(offer->neighbour->round_trip_us, latency_us) + SLACK_US;
    window->delivered_bytes += offer->bytes;
    window->latency_us = smoothed(window->latency_us, latency_us);
    const uint64_t fitting =
        (window->delivered_bytes - offer->delivered_bytes) * target_us / latency_us;
    if (fitting > window->max_bytes)
        window->max_bytes =
            MIN(fitting, MIN(window->max_bytes + 2 * (uint64_t)offer->bytes, MAX_WINDOW_BYTES));
    else if (latency_us > target_us)
        window->max_bytes = smoothed(window->max_bytes, fitting);
}

static void set_wanting(struct swarm_block *block, struct neighbour *neighbour, bool wants)
{
    if (wants == ((block->takers & slot_bit(neighbour)) != 0))
        return;
    block->takers ^= slot_bit(neighbour);
    neighbour->want_count = wants ? neighbour->want_count + 1 : neighbour->want_count - 1;
}

static void take_want(struct neighbour *neighbour, const struct swarm_block_record *record)
{
    struct swarm *swarm = neighbour->swarm;
    struct swarm_block *block = neighbour->want_count < MAX_WANTS_PER_NEIGHBOUR
                                    ? swarm_block_for(swarm, record->key)
                                    : NULL;
    if (block == NULL)
        return;
    if (block->bytes == 0) {
        block->bytes = record->bytes;
        block->is_urgent = record->is_urgent;
    }
    // An offer that is on its way answers a repeated want too.
    set_wanting(block, neighbour, offer_find(neighbour, record->key) == NULL);
    swarm_block_settle(block);
}

static void take_end_of_want(struct neighbour *neighbour, uint32_t key, bool is_taken)
{
    struct offer *offer = offer_find(neighbour, key);
    if (offer != NULL)
        offer_end(offer, false);
    struct swarm_block *block = swarm_block_find(neighbour->swarm, key);
    if (block == NULL)
        return;
    if (is_taken && block->copies == 0 && neighbour->swarm->is_seeder) {
        block->copies = 1;
        block->offered_ms = swarm_now_ms(neighbour->swarm);
    }
    block->is_taken |= is_taken;
    set_wanting(block, neighbour, false);
    swarm_block_settle(block);
}

void offers_take_record(struct neighbour *neighbour, const struct swarm_record *record)
{
    struct swarm *swarm = neighbour->swarm;
    struct offer *offer = offer_find(neighbour, record->block.key);
    if (record->type == SWARM_WANT) {
        take_want(neighbour, &record->block);
    } else if (record->type == SWARM_TAKEN || record->type == SWARM_CANCEL) {
        take_end_of_want(neighbour, record->block.key, record->type == SWARM_TAKEN);
    } else if (offer != NULL && record->type == SWARM_ACCEPT) {
        const uint64_t round_trip_us = MAX(now_us(swarm) - offer->made_us, 1);
        if (neighbour->round_trip_us == 0 || round_trip_us < neighbour->round_trip_us)
            neighbour->round_trip_us = round_trip_us;
    } else if (offer != NULL) {
        swarm->needed_ms = swarm_now_ms(swarm);
        measure(offer);
        offer_end(offer, true);
    }
}

// The one that has waited longest for an offer.
static struct neighbour *choose_taker(const struct swarm_block *block)
{
    struct neighbour *chosen = NULL;
    for (uint64_t slots = block->takers & ~block->swarm->closed; slots != 0; slots &= slots - 1) {
        struct neighbour *neighbour = block->swarm->slots[__builtin_ctzll(slots)];
        if (chosen == NULL || neighbour->offered_serial < chosen->offered_serial)
            chosen = neighbour;
    }
    return chosen;
}

static void make_offer(struct swarm_block *block, struct neighbour *neighbour)
{
    struct swarm *swarm = block->swarm;
    struct offer *offer = NEW(struct offer);
    *offer = (struct offer){ .neighbour = neighbour,
                             .key = block->key,
                             .bytes = block->bytes + OFFER_OVERHEAD_BYTES,
                             .made_us = now_us(swarm),
                             .delivered_bytes = swarm->window.delivered_bytes };
    table_add(&neighbour->offers, &offer->entry, view_of(&offer->key, sizeof offer->key));
    list_append(&swarm->window.offers, &offer->in_window);
    swarm->window.bytes += offer->bytes;
    neighbour->turn_bytes += offer->bytes;
    if (neighbour->turn_bytes >= TURN_BYTES || block->bytes >= TURN_BYTES / 4) {
        neighbour->offered_serial = ++swarm->serial;
        neighbour->turn_bytes = 0;
    }
    neighbour_name_block(neighbour, SWARM_OFFER, block->key);
    block->copies++;
    block->last_taker = neighbour->slot;
    block->offered_ms = swarm_now_ms(swarm);
    set_wanting(block, neighbour, false);
    swarm_block_settle(block);
}

// A neighbour that sits on an offer must not keep the others waiting, and gets no more until it is
// through.
static void set_overdue_aside(struct swarm *swarm)
{
    const uint64_t latency_us = swarm->window.latency_us;
    const uint64_t overdue_us = latency_us == 0 ? 4 * MIN_OVERDUE_US : 4 * latency_us;
    LIST_EACH (struct offer, offer, &swarm->window.offers, in_window) {
        if (now_us(swarm) - offer->made_us < MAX(overdue_us, MIN_OVERDUE_US))
            return;
        leave_window(offer);
        offer->neighbour->overdue_count++;
        offers_review_neighbour(offer->neighbour);
    }
}

void offers_make(struct swarm *swarm)
{
    const struct offer_window *window = &swarm->window;
    set_overdue_aside(swarm);
    swarm_blocks_age(swarm);
    if (window->offers.count >= MIN_OFFERS &&
        window->bytes + MIN(window->max_bytes / 4, TURN_BYTES) > window->max_bytes)
        return;
    while (window->offers.count < MIN_OFFERS ||
           (window->bytes < window->max_bytes && window->offers.count < MAX_OFFERS)) {
        struct swarm_block *block =
            OWNER_OF(heap_first(&swarm->to_offer), struct swarm_block, in_heap);
        if (block == NULL)
            return;
        struct neighbour *taker = choose_taker(block);
        if (taker != NULL)
            make_offer(block, taker);
        else
            swarm_block_put_off(block);
    }
}
