// A fetch's sources, and how each stands by what it has answered so far.
#include "exchange/scheduler/state.h"

#include <stdlib.h>

enum { HITS_TO_BE_SURE = 32, MISSES_TO_BE_COLD = 256, LATELY_US = 5 * US_PER_SECOND };

struct member *member_find(const struct fetch *fetch, const struct supplier *supplier)
{
    return TABLE_FIND(&fetch->members, view_of(&supplier, sizeof(void *)), struct member, in_fetch);
}

void fetch_add_source(struct fetch *fetch, struct source *source)
{
    struct supplier *supplier = supplier_of(fetch->scheduler, source);
    if (member_find(fetch, supplier) != NULL)
        return;
    struct member *member = NEW(struct member);
    member->fetch = fetch;
    member->supplier = supplier;
    member->was_reached = supplier->is_confirmed;
    table_add(&fetch->members, &member->in_fetch, view_of(&member->supplier, sizeof(void *)));
    list_append(&supplier->members, &member->in_supplier);
    list_append(&fetch->standings[STANDING_AWAY], &member->standing);
    if (supplier->state == SUPPLIER_DOWN)
        supplier->resume_us = 0; // a new fetch does not sit out another's back-off
    fetch_mark_changed(fetch);
}

size_t fetch_source_count(const struct fetch *fetch)
{
    return table_count(&fetch->members);
}

void fetch_discovery_ended(struct fetch *fetch)
{
    fetch->despairs_of_discovery = true;
    fetch_mark_changed(fetch);
}

void member_free(struct member *member)
{
    table_remove(&member->fetch->members, &member->in_fetch);
    list_remove(&member->in_supplier);
    list_remove(&member->standing);
    list_remove(&member->turn);
    if (member->supplier->members.count == 0)
        supplier_retire(member->supplier);
    free(member);
}

uint32_t fetch_active_sources(const struct fetch *fetch)
{
    const uint64_t now_us = scheduler_now_us(fetch->scheduler);
    uint32_t count = 0;
    TABLE_EACH (struct member, member, &fetch->members, in_fetch)
        count += member->block_us != 0 && now_us - member->block_us < LATELY_US;
    return count;
}

bool member_stands(const struct member *member, enum standing standing)
{
    return member->standing.list == &member->fetch->standings[standing];
}

bool member_is_untested(const struct member *member)
{
    return member->hits == 0 && !member->has_missed;
}

static enum standing earned_standing(const struct member *member)
{
    const struct supplier *supplier = member->supplier;
    const struct fetch *fetch = member->fetch;
    if (supplier->state != SUPPLIER_UP)
        return STANDING_AWAY;
    // There is no point in asking the only source what it has.
    const size_t present = table_count(&fetch->members) - fetch->standings[STANDING_AWAY].count;
    if (present == (member_stands(member, STANDING_AWAY) ? 0 : 1))
        return STANDING_SURE;
    if (supplier->silences > 0 || member->misses >= MISSES_TO_BE_COLD)
        return STANDING_COLD;
    if (!supplier->source->limits.answers_have)
        return member->misses == 0 ? STANDING_SURE : STANDING_DOUBTFUL;
    return member->hits >= (member->has_missed ? HITS_TO_BE_SURE : 1) ? STANDING_SURE
                                                                      : STANDING_DOUBTFUL;
}

void member_update_standing(struct member *member)
{
    struct fetch *fetch = member->fetch;
    const enum standing standing = earned_standing(member);
    if (member_stands(member, standing))
        return;
    const bool was_sure = member_stands(member, STANDING_SURE);
    list_append(&fetch->standings[standing], &member->standing);
    member_wake(member);
    if (was_sure && fetch->standings[STANDING_SURE].count == 0 && fetch->fresh.count > 0)
        fetch_mark_changed(fetch);
}

void member_hit(struct member *member)
{
    member->hits++;
    member->misses = 0;
    member_update_standing(member);
    list_prepend(member->standing.list, &member->standing);
}

void member_missed(struct member *member)
{
    member->hits = 0;
    member->misses++;
    member->has_missed = true;
    member_update_standing(member);
}

void fetch_mark_changed(struct fetch *fetch)
{
    list_append(&fetch->scheduler->changed, &fetch->changed);
    task_wake(&fetch->scheduler->task);
}

void fetch_review(struct fetch *fetch)
{
    const uint64_t now_us = scheduler_now_us(fetch->scheduler);
    fetch->is_hopeless = fetch->events.needs_sources == NULL || fetch->despairs_of_discovery;
    fetch->is_connecting = false;
    TABLE_EACH (struct member, member, &fetch->members, in_fetch) {
        struct supplier *supplier = member->supplier;
        if (fetch->wants.count > 0)
            supplier_revive(supplier, now_us);
        member_update_standing(member);
        if (supplier->state != SUPPLIER_BANNED && (member->was_reached || !member->was_refused))
            fetch->is_hopeless = false;
        if (supplier->state == SUPPLIER_CONNECTING && !member->was_refused)
            fetch->is_connecting = true;
    }
    // Again, now that it is known whether one of them is alone.
    TABLE_EACH (struct member, member, &fetch->members, in_fetch) {
        member_update_standing(member);
        member_wake(member);
    }
    LIST_EACH (struct want, want, &fetch->wants, in_fetch)
        want_mark(want);
    list_remove(&fetch->changed);
}
