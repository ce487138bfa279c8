// A source's life as the scheduler sees it: connecting, backing off, and what its reports mean.
#include "exchange/scheduler/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    USUAL_BLOCK_BYTES = 256 << 10,
    MIN_OPEN_BLOCKS = 2, // so that one is being sent while the next is asked for
    LINGERING_SHARE = 4, // a quarter of a source's wants may be ones that we do not count on
    FIRST_REDIAL_US = 100000,
    LAST_REDIAL_US = 4000000,
    LAST_UNREACHED_REDIAL_US = 60000000, // most providers that routers name are like that
    FIRST_RETRY_US = 250000,
    FIRST_REASK_US = 1000000,
    LAST_REASK_US = 8000000,
    MAX_NEEDLESS_PROBES = 256, // a second
    MAX_PENALISED = 256,       // beyond it, the oldest is forgiven
    MAX_THROTTLE_MS = 60 * 60 * 1000,
};

static void set_state(struct supplier *supplier, enum supplier_state state, uint64_t rest_us)
{
    supplier->state = state;
    supplier->resume_us = scheduler_now_us(supplier->scheduler) + rest_us;
    LIST_EACH (struct member, member, &supplier->members, in_supplier)
        fetch_mark_changed(member->fetch);
}

static void confirm(struct supplier *supplier)
{
    if (supplier->is_confirmed)
        return;
    supplier->is_confirmed = supplier->was_reached = true;
    LIST_EACH (struct member, member, &supplier->members, in_supplier)
        member->was_reached = true;
}

// One that has answered before may only be restarting.
static void disconfirm(struct supplier *supplier)
{
    supplier->was_reached = supplier->answered_us != 0;
    LIST_EACH (struct member, member, &supplier->members, in_supplier)
        member->was_reached = !member_is_untested(member);
}

static void lose(struct supplier *supplier, enum supplier_state state, uint64_t rest_us,
                 const char *reason)
{
    if (supplier->state == SUPPLIER_BANNED || supplier->state == state)
        return;
    snprintf(supplier->fault, sizeof supplier->fault, "%s", reason);
    supplier->was_lost |= supplier->state == SUPPLIER_UP || supplier->state == SUPPLIER_THROTTLED;
    supplier->is_confirmed = false;
    supplier->failures++;
    supplier->silences = 0;
    supplier->pace = pace_initial();
    LIST_EACH (struct member, member, &supplier->members, in_supplier)
        member->was_refused = true;
    list_append(&supplier->scheduler->untidy, &supplier->untidy);
    set_state(supplier, state, rest_us);
}

static void update_standings(struct supplier *supplier)
{
    LIST_EACH (struct member, member, &supplier->members, in_supplier)
        member_update_standing(member);
}

void supplier_fell_silent(struct supplier *supplier, uint64_t now_us)
{
    supplier->silent_us = now_us;
    supplier->silences++;
    update_standings(supplier);
}

static bool is_open(const struct request *request)
{
    return request->state == REQUEST_OPEN || request->state == REQUEST_STALLED;
}

static void note_answer(struct supplier *supplier, const struct request *request, uint64_t now_us)
{
    supplier->answered_us = now_us;
    // Presences jump the queue of blocks, so they do not show that an earlier request was lost.
    if (request->state == REQUEST_OPEN && request->question == QUESTION_BLOCK &&
        request->need->block != NULL)
        supplier->newest_answered = MAX(supplier->newest_answered, request->number);
    if (supplier->silences > 0) {
        supplier->silences = 0;
        update_standings(supplier);
    }
}

static void measure(struct request *request, size_t size, uint64_t now_us)
{
    struct supplier *supplier = request->member->supplier;
    struct fetch *fetch = request->member->fetch;
    if (request->need->size_hint == 0)
        supplier->unhinted_bytes = smoothed(supplier->unhinted_bytes, size + 1);
    pace_delivered(&supplier->pace, &request->mark, request->bytes, now_us);
    fetch->latency_us = smoothed(fetch->latency_us, MAX(now_us - request->mark.asked_us, 1));
    fetch->newest_served_us = MAX(fetch->newest_served_us, request->mark.asked_us);
}

static bool take_block(struct supplier *supplier, struct need *need, struct request *request,
                       struct block *block)
{
    struct scheduler *scheduler = supplier->scheduler;
    const size_t size = block->data.length;
    const bool is_useful = need != NULL && need_fulfil(need, block);
    *(is_useful ? &scheduler->stats.useful_blocks : &scheduler->stats.duplicate_blocks) += 1;
    *(is_useful ? &scheduler->stats.useful_bytes : &scheduler->stats.duplicate_bytes) += size;
    const uint64_t now_us = scheduler_now_us(scheduler);
    if (request == NULL) {
        supplier->answered_us = supplier->duplicate_us = now_us;
        download_settle(scheduler, 0, size);
        return is_useful;
    }
    if (is_open(request) && request->question == QUESTION_BLOCK && !request->is_overtaken)
        measure(request, size, now_us);
    note_answer(supplier, request, now_us);
    supplier->served_us = now_us;
    supplier->failures = 0;
    request->member->block_us = now_us;
    member_hit(request->member);
    request_settle(request, REQUEST_PARKED, size);
    // A repeat that crossed the block on its way is a new want to the source, unless cancelled.
    if (request->tries > 0 && supplier->source->kind->remind != NULL)
        request_linger(request);
    return is_useful;
}

static void take_have(struct request *request)
{
    if (request->answer != ANSWER_HAVE)
        member_hit(request->member);
    request->answer = ANSWER_HAVE;
    if (!is_open(request) || request->question == QUESTION_HAVE)
        request_settle(request, REQUEST_PARKED, 0);
}

static void take_missing(struct request *request, const char *reason, uint64_t now_us)
{
    struct supplier *supplier = request->member->supplier;
    const bool remembers = supplier->source->limits.remembers_misses;
    snprintf(supplier->miss_reason, sizeof supplier->miss_reason, "%s", reason ? reason : "");
    if (request->answer != ANSWER_MISSING)
        member_missed(request->member);
    request->answer = ANSWER_MISSING;
    request->due_us = now_us + backoff_delay(remembers ? FIRST_REASK_US : LAST_REASK_US,
                                             request->tries++, LAST_REASK_US);
    request_settle(request, REQUEST_RESTING, 0);
    if (remembers)
        request_linger(request);
}

static void take_retry(struct request *request, const struct source_report *report, uint64_t now_us)
{
    struct supplier *supplier = request->member->supplier;
    snprintf(supplier->fault, sizeof supplier->fault, "%s", report->reason);
    request->answer = ANSWER_FAILED;
    request->due_us = now_us;
    request_settle(request, REQUEST_RESTING, 0);
    if (report->delay_ms == 0) {
        request->due_us += backoff_delay(FIRST_RETRY_US, request->tries++, LAST_REASK_US);
        member_missed(request->member);
    } else if (supplier->state == SUPPLIER_UP) {
        supplier->pace.window_bytes /= 2;
        set_state(supplier, SUPPLIER_THROTTLED, MIN(report->delay_ms, MAX_THROTTLE_MS) * US_PER_MS);
    }
}

// The first block often comes before the other sources have said that they have it too.
static void credit_late_answer(struct supplier *supplier, const struct cid *cid)
{
    LIST_EACH (struct member, member, &supplier->members, in_supplier) {
        if (member_is_untested(member) && cid_equal(cid, &member->fetch->first_cid))
            member_hit(member);
    }
}

static bool take_answer(struct supplier *supplier, const struct source_report *report)
{
    struct need *need =
        TABLE_FIND(&supplier->scheduler->needs, cid_bytes(report->cid), struct need, entry);
    struct request *request = need == NULL ? NULL : request_find(need, supplier);
    if (supplier->state == SUPPLIER_UP)
        confirm(supplier);
    if (request == NULL && (report->news == SOURCE_BLOCK || report->news == SOURCE_HAVE))
        credit_late_answer(supplier, report->cid);
    if (report->news == SOURCE_BLOCK)
        return take_block(supplier, need, request, report->block);
    if (request == NULL || (!is_open(request) && report->news != SOURCE_HAVE))
        return false;

    const uint64_t now_us = scheduler_now_us(supplier->scheduler);
    if (report->news != SOURCE_HAVE || (is_open(request) && request->question == QUESTION_HAVE))
        note_answer(supplier, request, now_us); // a promise is no answer to a call for the block
    if (report->news == SOURCE_HAVE)
        take_have(request);
    else if (report->news == SOURCE_MISSING)
        take_missing(request, report->reason, now_us);
    else
        take_retry(request, report, now_us);
    need_mark(need);
    return false;
}

static bool take_report(struct source_observer *observer, const struct source_report *report)
{
    struct supplier *supplier = CONTAINER_OF(observer, struct supplier, observer);
    switch (report->news) {
    case SOURCE_UP:
        if (supplier->state == SUPPLIER_BANNED)
            return false;
        confirm(supplier);
        if (supplier->state != SUPPLIER_UP && supplier->state != SUPPLIER_THROTTLED)
            set_state(supplier, SUPPLIER_UP, 0);
        return false;
    case SOURCE_DOWN:
    case SOURCE_UNFIT:
        if (report->news == SOURCE_UNFIT)
            disconfirm(supplier);
        lose(supplier, SUPPLIER_DOWN,
             backoff_delay(FIRST_REDIAL_US, supplier->failures,
                           supplier->was_reached ? LAST_REDIAL_US : LAST_UNREACHED_REDIAL_US),
             report->reason);
        return false;
    case SOURCE_MISBEHAVED:
        lose(supplier, SUPPLIER_BANNED, (uint64_t)SOURCE_BAN_MS * US_PER_MS, report->reason);
        return false;
    default:
        return take_answer(supplier, report);
    }
}

struct supplier *supplier_of(struct scheduler *scheduler, struct source *source)
{
    if (source->observer != NULL) {
        struct supplier *known = CONTAINER_OF(source->observer, struct supplier, observer);
        list_remove(&known->penalised);
        return known;
    }
    struct supplier *supplier = NEW(struct supplier);
    supplier->observer.report = take_report;
    supplier->scheduler = scheduler;
    supplier->source = source_retain(source);
    supplier->pace = pace_initial();
    supplier->unhinted_bytes = USUAL_BLOCK_BYTES;
    source->observer = &supplier->observer;
    return supplier;
}

void supplier_retire(struct supplier *supplier)
{
    struct list *penalised = &supplier->scheduler->penalised;
    if (supplier->state != SUPPLIER_BANNED && supplier->state != SUPPLIER_THROTTLED) {
        supplier_free(supplier);
        return;
    }
    list_append(penalised, &supplier->penalised);
    if (penalised->count > MAX_PENALISED)
        supplier_free(LIST_FIRST_OF(penalised, struct supplier, penalised));
}

void supplier_free(struct supplier *supplier)
{
    list_remove(&supplier->penalised);
    list_remove(&supplier->untidy);
    supplier->source->observer = NULL;
    source_release(supplier->source);
    free(supplier);
}

void supplier_revive(struct supplier *supplier, uint64_t now_us)
{
    if (supplier->state == SUPPLIER_CONNECTING || supplier->state == SUPPLIER_UP ||
        supplier->was_lost || now_us < supplier->resume_us)
        return;
    struct source *source = supplier->source;
    const bool connects = source->kind->connect != NULL && supplier->state != SUPPLIER_THROTTLED;
    set_state(supplier, connects ? SUPPLIER_CONNECTING : SUPPLIER_UP, 0);
    if (connects)
        source->kind->connect(source);
}

static void drop_requests(struct supplier *supplier)
{
    LIST_EACH (struct member, member, &supplier->members, in_supplier) {
        LIST_EACH (struct want, want, &member->fetch->wants, in_fetch) {
            struct request *request = request_find(want->need, supplier);
            if (request != NULL)
                request_free(request);
        }
    }
}

void supplier_tidy(struct supplier *supplier)
{
    if (supplier->was_lost)
        drop_requests(supplier);
    supplier->was_lost = false;
    while (supplier->lingering.count > supplier->source->limits.max_wants / LINGERING_SHARE) {
        struct request *first = LIST_FIRST_OF(&supplier->lingering, struct request, place.link);
        request_withdraw(first);
        first->state = REQUEST_RESTING;
    }
}

void supplier_note_needless_probe(struct supplier *supplier)
{
    const uint64_t now_us = scheduler_now_us(supplier->scheduler);
    if (now_us >= supplier->needless_until_us) {
        supplier->needless_until_us = now_us + US_PER_SECOND;
        supplier->needless_probes = 0;
    }
    supplier->needless_probes++;
}

bool supplier_is_outrun(const struct supplier *supplier)
{
    return supplier->needless_probes >= MAX_NEEDLESS_PROBES &&
           scheduler_now_us(supplier->scheduler) < supplier->needless_until_us;
}

bool supplier_is_trickling(const struct supplier *supplier)
{
    struct source *source = supplier->source;
    return source->kind->is_trickling != NULL && source->kind->is_trickling(source);
}

bool supplier_has_room(const struct supplier *supplier, enum question question)
{
    const struct source_limits *limits = &supplier->source->limits;
    const size_t blocks = supplier->open_blocks.count;
    if (blocks + supplier->open_probes.count + supplier->lingering.count >= limits->max_wants)
        return false;
    if (question == QUESTION_HAVE)
        return supplier->open_probes.count <= limits->max_wants / 2;
    return blocks == 0 ||
           (supplier->open_bytes < limits->max_bytes &&
            (blocks < MIN_OPEN_BLOCKS || supplier->open_bytes < supplier->pace.window_bytes));
}
