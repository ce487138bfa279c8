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
    LAST_REDIAL_US = 2000000,
    LAST_UNREACHED_REDIAL_US = 60000000, // most providers that routers name are like that
    FIRST_RETRY_US = 250000,
    FIRST_REASK_US = 1000000,
    LAST_REASK_US = 8000000,
    LONGEST_DEFERRAL_US = 120000000, // of one block, by a Retry-After
    MAX_NEEDLESS_PROBES = 256,       // a second
    MAX_PENALISED = 256,             // beyond it, the oldest is forgiven
    MAX_THROTTLE_MS = 60 * 60 * 1000,
};

static void set_status(struct source_state *state, enum source_status status, uint64_t backoff_us)
{
    state->status = status;
    state->resume_us = scheduler_now_us(state->scheduler) + backoff_us;
    LIST_EACH (struct fetch_source, source, &state->fetch_sources, in_state)
        fetch_mark_changed(source->fetch);
}

static void confirm(struct source_state *state)
{
    if (state->is_confirmed)
        return;
    state->is_confirmed = state->was_reached = true;
    LIST_EACH (struct fetch_source, source, &state->fetch_sources, in_state)
        source->was_reached = true;
}

// One that has answered before may only be restarting.
static void disconfirm(struct source_state *state)
{
    state->was_reached = state->answered_us != 0;
    LIST_EACH (struct fetch_source, source, &state->fetch_sources, in_state)
        source->was_reached = !fetch_source_is_untested(source);
}

static void take_out_of_use(struct source_state *state, enum source_status status,
                            uint64_t backoff_us, const char *reason)
{
    if (state->status == STATE_BANNED || state->status == status)
        return;
    snprintf(state->fault, sizeof state->fault, "%s", reason);
    state->was_lost |= state->status == STATE_UP || state->status == STATE_THROTTLED;
    state->is_confirmed = false;
    state->failures++;
    state->silences = 0;
    state->pace = pace_initial();
    LIST_EACH (struct fetch_source, source, &state->fetch_sources, in_state)
        source->was_refused = true;
    list_append(&state->scheduler->to_clean_up, &state->to_clean_up);
    set_status(state, status, backoff_us);
}

static void update_standings(struct source_state *state)
{
    LIST_EACH (struct fetch_source, source, &state->fetch_sources, in_state)
        fetch_source_update_standing(source);
}

void source_state_fell_silent(struct source_state *state, uint64_t now_us)
{
    state->silent_us = now_us;
    state->silences++;
    update_standings(state);
}

static bool is_open(const struct source_request *request)
{
    return request->state == REQUEST_OPEN || request->state == REQUEST_STALLED;
}

static void note_answer(struct source_state *state, const struct source_request *request,
                        uint64_t now_us)
{
    state->answered_us = now_us;
    // Presences jump the queue of blocks, so they do not show that an earlier request was lost.
    if (request->state == REQUEST_OPEN && request->question == QUESTION_BLOCK &&
        request->shared->block != NULL)
        state->newest_answered = MAX(state->newest_answered, request->number);
    if (state->silences > 0) {
        state->silences = 0;
        update_standings(state);
    }
}

static void measure(struct source_request *request, size_t size, uint64_t now_us)
{
    struct source_state *state = request->source->state;
    struct fetch *fetch = request->source->fetch;
    if (request->shared->size_hint == 0)
        state->unhinted_bytes = smoothed(state->unhinted_bytes, size + 1);
    pace_delivered(&state->pace, &request->mark, request->bytes, now_us);
    fetch->latency_us = smoothed(fetch->latency_us, MAX(now_us - request->mark.asked_us, 1));
    fetch->newest_served_us = MAX(fetch->newest_served_us, request->mark.asked_us);
}

static bool take_block(struct source_state *state, struct shared_want *shared,
                       struct source_request *request, struct block *block)
{
    struct scheduler *scheduler = state->scheduler;
    const size_t size = block->data.length;
    const bool is_useful = shared != NULL && shared_want_fulfil(shared, block, state);
    *(is_useful ? &scheduler->stats.useful_blocks : &scheduler->stats.duplicate_blocks) += 1;
    *(is_useful ? &scheduler->stats.useful_bytes : &scheduler->stats.duplicate_bytes) += size;
    const uint64_t now_us = scheduler_now_us(scheduler);
    const uint64_t wire_bytes = size - MIN(size, state->source->saved_bytes);
    state->source->saved_bytes -= size - wire_bytes;
    if (request == NULL) {
        state->answered_us = state->duplicate_us = now_us;
        download_limit_correct(scheduler, 0, wire_bytes);
        return is_useful;
    }
    if (is_open(request) && request->question == QUESTION_BLOCK && !request->is_overtaken)
        measure(request, size, now_us);
    note_answer(state, request, now_us);
    state->served_us = now_us;
    state->failures = 0;
    request->source->block_us = now_us;
    fetch_source_hit(request->source);
    request->source->fetch->wire_bytes += wire_bytes;
    request_set_state(request, REQUEST_PARKED, wire_bytes);
    // A repeat that crossed the block on its way is a new want to the source, unless cancelled.
    if (request->tries > 0 && state->source->kind->remind != NULL)
        request_linger(request);
    return is_useful;
}

static void take_have(struct source_request *request)
{
    if (request->answer != ANSWER_HAVE)
        fetch_source_hit(request->source);
    request->answer = ANSWER_HAVE;
    if (!is_open(request) || request->question == QUESTION_HAVE)
        request_set_state(request, REQUEST_PARKED, 0);
}

static void take_missing(struct source_request *request, const char *reason, uint64_t now_us)
{
    struct source_state *state = request->source->state;
    const bool remembers = state->source->limits.remembers_misses;
    snprintf(state->miss_reason, sizeof state->miss_reason, "%s", reason ? reason : "");
    if (request->answer != ANSWER_MISSING)
        fetch_source_missed(request->source);
    request->answer = ANSWER_MISSING;
    request->due_us = now_us + backoff_delay(remembers ? FIRST_REASK_US : LAST_REASK_US,
                                             request->tries++, LAST_REASK_US);
    request_set_state(request, REQUEST_BACKING_OFF, 0);
    if (remembers)
        request_linger(request);
}

static void take_retry(struct source_request *request, const struct source_report *report,
                       uint64_t now_us)
{
    struct source_state *state = request->source->state;
    snprintf(state->fault, sizeof state->fault, "%s", report->reason);
    request->answer = ANSWER_FAILED;
    request->due_us = now_us;
    request_set_state(request, REQUEST_BACKING_OFF, 0);
    const uint64_t delay_us = MIN(report->delay_ms, MAX_THROTTLE_MS) * US_PER_MS;
    // Once only: it is also how gateways answer about a block that they will never find.
    request->is_deferred = report->news == SOURCE_RETRY && delay_us > 0 &&
                           delay_us <= LONGEST_DEFERRAL_US && state->served_us != 0 &&
                           !request->was_deferred;
    request->was_deferred |= request->is_deferred;
    if (report->news == SOURCE_RETRY) {
        const uint64_t backoff_us = backoff_delay(FIRST_RETRY_US, request->tries++, LAST_REASK_US);
        request->due_us +=
            request->is_deferred ? delay_us : MAX(backoff_us, MIN(delay_us, LAST_REASK_US));
        fetch_source_missed(request->source);
    } else if (state->status == STATE_UP) {
        state->pace.window_bytes /= 2;
        set_status(state, STATE_THROTTLED, delay_us);
    }
}

// The first block often comes before the other sources have said that they have it too.
static void credit_late_answer(struct source_state *state, const struct cid *cid)
{
    LIST_EACH (struct fetch_source, source, &state->fetch_sources, in_state) {
        if (fetch_source_is_untested(source) && cid_equal(cid, &source->fetch->first_cid))
            fetch_source_hit(source);
    }
}

static bool take_answer(struct source_state *state, const struct source_report *report)
{
    struct shared_want *shared = TABLE_FIND(&state->scheduler->shared_wants, cid_bytes(report->cid),
                                            struct shared_want, entry);
    struct source_request *request = shared == NULL ? NULL : request_find(shared, state);
    if (state->status == STATE_UP)
        confirm(state);
    if (request == NULL && (report->news == SOURCE_BLOCK || report->news == SOURCE_HAVE))
        credit_late_answer(state, report->cid);
    if (report->news == SOURCE_BLOCK)
        return take_block(state, shared, request, report->block);
    if (request == NULL || (!is_open(request) && report->news != SOURCE_HAVE))
        return false;

    const uint64_t now_us = scheduler_now_us(state->scheduler);
    if (report->news != SOURCE_HAVE || (is_open(request) && request->question == QUESTION_HAVE))
        note_answer(state, request, now_us); // a promise is no answer to a call for the block
    if (report->news == SOURCE_HAVE)
        take_have(request);
    else if (report->news == SOURCE_MISSING)
        take_missing(request, report->reason, now_us);
    else
        take_retry(request, report, now_us);
    shared_want_mark(shared);
    return false;
}

static bool take_report(struct source_observer *observer, const struct source_report *report)
{
    struct source_state *state = CONTAINER_OF(observer, struct source_state, observer);
    switch (report->news) {
    case SOURCE_UP:
        if (state->status == STATE_BANNED)
            return false;
        confirm(state);
        if (state->status != STATE_UP && state->status != STATE_THROTTLED)
            set_status(state, STATE_UP, 0);
        return false;
    case SOURCE_DOWN:
    case SOURCE_UNFIT:
        if (report->news == SOURCE_UNFIT)
            disconfirm(state);
        take_out_of_use(
            state, STATE_DOWN,
            backoff_delay(FIRST_REDIAL_US, state->failures,
                          state->was_reached ? LAST_REDIAL_US : LAST_UNREACHED_REDIAL_US),
            report->reason);
        return false;
    case SOURCE_MISBEHAVED:
        take_out_of_use(state, STATE_BANNED, (uint64_t)SOURCE_BAN_MS * US_PER_MS, report->reason);
        return false;
    default:
        return take_answer(state, report);
    }
}

static uint64_t awaited_bytes(struct source_observer *observer)
{
    return CONTAINER_OF(observer, struct source_state, observer)->open_bytes;
}

static bool relies_on(struct source_observer *observer, const struct cid *cid)
{
    const struct source_state *state = CONTAINER_OF(observer, struct source_state, observer);
    const struct scheduler *scheduler = state->scheduler;
    const struct shared_want *shared =
        TABLE_FIND(&scheduler->shared_wants, cid_bytes(cid), struct shared_want, entry);
    if (shared == NULL || state->status != STATE_UP ||
        scheduler->download_limit.bytes_per_second > 0)
        return false;
    LIST_EACH (struct fetch_want, want, &shared->wants, in_shared) {
        const struct fetch_source *source = fetch_source_find(want->fetch, state);
        if (source != NULL && fetch_source_stands(source, STANDING_SURE) &&
            want->fetch->standings[STANDING_SURE].count == 1)
            return true;
    }
    return false;
}

struct source_state *source_state_of(struct scheduler *scheduler, struct source *source)
{
    if (source->observer != NULL) {
        struct source_state *known = CONTAINER_OF(source->observer, struct source_state, observer);
        list_remove(&known->penalised);
        return known;
    }
    struct source_state *state = NEW(struct source_state);
    state->observer.report = take_report;
    state->observer.relies_on = relies_on;
    state->observer.awaited_bytes = awaited_bytes;
    state->scheduler = scheduler;
    state->source = source_retain(source);
    state->pace = pace_initial();
    state->unhinted_bytes = USUAL_BLOCK_BYTES;
    source->observer = &state->observer;
    return state;
}

void source_state_retire(struct source_state *state)
{
    struct list *penalised = &state->scheduler->penalised;
    if (state->status != STATE_BANNED && state->status != STATE_THROTTLED) {
        source_state_free(state);
        return;
    }
    list_append(penalised, &state->penalised);
    if (penalised->count > MAX_PENALISED)
        source_state_free(LIST_FIRST_OF(penalised, struct source_state, penalised));
}

void source_state_free(struct source_state *state)
{
    list_remove(&state->penalised);
    list_remove(&state->to_clean_up);
    state->source->observer = NULL;
    source_release(state->source);
    free(state);
}

void source_state_resume(struct source_state *state, uint64_t now_us)
{
    if (state->status == STATE_CONNECTING || state->status == STATE_UP || state->was_lost ||
        now_us < state->resume_us)
        return;
    struct source *source = state->source;
    const bool connects = source->kind->connect != NULL && state->status != STATE_THROTTLED;
    set_status(state, connects ? STATE_CONNECTING : STATE_UP, 0);
    if (connects)
        source->kind->connect(source);
}

static void drop_requests(struct source_state *state)
{
    LIST_EACH (struct fetch_source, source, &state->fetch_sources, in_state) {
        LIST_EACH (struct fetch_want, want, &source->fetch->wants, in_fetch) {
            struct source_request *request = request_find(want->shared, state);
            if (request != NULL)
                request_free(request);
        }
    }
}

void source_state_clean_up(struct source_state *state)
{
    if (state->was_lost)
        drop_requests(state);
    state->was_lost = false;
    while (state->lingering.count > state->source->limits.max_wants / LINGERING_SHARE) {
        struct source_request *first =
            LIST_FIRST_OF(&state->lingering, struct source_request, place.link);
        request_withdraw(first);
        first->state = REQUEST_BACKING_OFF;
    }
}

void source_state_note_needless_probe(struct source_state *state)
{
    const uint64_t now_us = scheduler_now_us(state->scheduler);
    if (now_us >= state->needless_until_us) {
        state->needless_until_us = now_us + US_PER_SECOND;
        state->needless_probes = 0;
    }
    state->needless_probes++;
}

bool source_state_is_outrun(const struct source_state *state)
{
    return state->needless_probes >= MAX_NEEDLESS_PROBES &&
           scheduler_now_us(state->scheduler) < state->needless_until_us;
}

bool source_state_is_receiving(const struct source_state *state)
{
    struct source *source = state->source;
    return source->kind->is_receiving != NULL && source->kind->is_receiving(source);
}

bool source_state_sends_little_of(const struct source_state *state, const struct cid *cid)
{
    struct source *source = state->source;
    return source->kind->sends_little_of != NULL && source->kind->sends_little_of(source, cid);
}

bool source_state_has_room(const struct source_state *state, enum source_question question)
{
    const struct source_limits *limits = &state->source->limits;
    const size_t blocks = state->open_blocks.count;
    if (blocks + state->open_probes.count + state->lingering.count >= limits->max_wants)
        return false;
    if (question == QUESTION_HAVE)
        return state->open_probes.count <= limits->max_wants / 2;
    return blocks == 0 || (state->open_bytes < limits->max_bytes &&
                           (blocks < MIN_OPEN_BLOCKS ||
                            state->open_bytes < state->pace.window_bytes + limits->unpaced_bytes));
}
