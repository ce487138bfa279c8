// Requests that take too long. A stalled one leaves the window, is repeated, and goes to other
// sources too. A straggler is merely slower than the rest, and is duplicated only when some other
// source has nothing better to do.
#include "exchange/scheduler/state.h"

#include <sys/param.h>

enum {
    LAST_REMINDER_US = 8 * US_PER_SECOND,
    LONGEST_DUPLICATES_US = 10 * US_PER_SECOND,
    FIRST_HEDGE_US = 500000,
    HEDGE_SLACK_US = 30000,
};

// Before Bitswap 1.2.0 a peer has no way to deny a block.
static bool silence_means_missing(const struct source_state *state)
{
    return state->source->limits.remembers_misses && !state->source->limits.answers_have;
}

static void remind(struct source_request *request, uint64_t now_us)
{
    struct source_state *state = request->source->state;
    request->due_us = now_us + backoff_delay(2 * pace_stall_timeout_us(&state->pace),
                                             request->tries++, LAST_REMINDER_US);
    if (state->source->kind->remind != NULL)
        state->source->kind->remind(state->source, &request->shared->cid, request->question);
}

// A block may just be further down the line, and only blocks show that the line moves. Those that
// we no longer want are in it too, but a source could repeat them at will.
static uint64_t line_moved_us(const struct source_request *request)
{
    const struct source_state *state = request->source->state;
    const uint64_t served_us = MAX(request->mark.asked_us, state->served_us);
    return MAX(served_us, MIN(state->duplicate_us, served_us + LONGEST_DUPLICATES_US));
}

static bool has_stalled(const struct source_request *request, uint64_t now_us)
{
    const struct source_state *state = request->source->state;
    uint64_t stall_timeout_us = pace_stall_timeout_us(&state->pace);
    const bool is_in_line = !request->is_overtaken && request->question == QUESTION_BLOCK;
    const uint64_t since_us = is_in_line ? line_moved_us(request) : request->mark.asked_us;
    if (state->silences > 0 && since_us >= state->silent_us && !silence_means_missing(state))
        stall_timeout_us = backoff_delay(stall_timeout_us, state->silences, LAST_REMINDER_US);
    if (now_us - since_us < stall_timeout_us ||
        (state->source->unchecked_bytes > 0 && !request->is_overtaken))
        return false;
    // A slow link is no reason to ask others for a block, unless one has proved to be faster.
    // Whether they have it costs next to nothing to ask.
    return request->is_overtaken || request->question == QUESTION_HAVE ||
           request->source->fetch->newest_served_us > since_us + stall_timeout_us ||
           !source_state_is_receiving(state);
}

void request_check_stall(struct source_request *request, uint64_t now_us)
{
    struct source_state *state = request->source->state;
    if (state->was_lost)
        return;
    if (request->state == REQUEST_STALLED && now_us >= request->due_us)
        remind(request, now_us);
    if (request->state != REQUEST_OPEN)
        return;
    request->is_overtaken = request_is_passed_over(request);
    const bool has_stall = has_stalled(request, now_us);
    request->is_overtaken &= has_stall;
    if (!has_stall)
        return;

    const uint64_t quiet_us = now_us - MAX(state->answered_us, state->silent_us);
    if (quiet_us >= pace_stall_timeout_us(&state->pace)) {
        source_state_fell_silent(state, now_us);
        if (!silence_means_missing(state))
            state->pace.window_bytes /= 2;
    }
    request_set_state(request, REQUEST_STALLED, 0);
    request_linger(request);
    remind(request, now_us);
    shared_want_mark(request->shared);
}

static bool has_idle_source(const struct fetch *fetch)
{
    for (enum source_standing standing = STANDING_SURE; standing < STANDING_COLD; standing++) {
        LIST_EACH (struct fetch_source, source, &fetch->standings[standing], standing) {
            if (source->state->open_blocks.count == 0 && source->hits > 0)
                return true;
        }
    }
    return false;
}

void fetch_hedge_stragglers(struct fetch *fetch, uint64_t now_us)
{
    fetch_sources_wake(&fetch->passed); // the other may have stopped taking wants
    if (fetch->fresh.count > 0 || fetch->is_paused)
        return;
    const uint64_t late_us =
        fetch->latency_us == 0 ? FIRST_HEDGE_US : 2 * fetch->latency_us + HEDGE_SLACK_US;
    // When all sources are held up alike, the cause is on our side and duplicates would add to it.
    const uint64_t before_us = has_idle_source(fetch) ? now_us : fetch->newest_served_us;
    TABLE_EACH (struct fetch_source, source, &fetch->sources, in_fetch) {
        LIST_EACH (struct source_request, request, &source->state->open_blocks, place.link) {
            if (request->mark.asked_us >= before_us || now_us - request->mark.asked_us < late_us)
                break;
            struct fetch_want *want = want_find(request->shared, fetch);
            if (want != NULL && !want->is_hedged &&
                !source_state_sends_little_of(source->state, &request->shared->cid)) {
                want->is_hedged = request->is_overdue = true;
                want_mark(want);
            }
        }
    }
}
