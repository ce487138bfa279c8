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
static bool silence_means_missing(const struct supplier *supplier)
{
    return supplier->source->limits.remembers_misses && !supplier->source->limits.answers_have;
}

static void remind(struct request *request, uint64_t now_us)
{
    struct supplier *supplier = request->member->supplier;
    request->due_us = now_us + backoff_delay(2 * pace_patience_us(&supplier->pace),
                                             request->tries++, LAST_REMINDER_US);
    if (supplier->source->kind->remind != NULL)
        supplier->source->kind->remind(supplier->source, &request->need->cid, request->question);
}

// A block may just be further down the line, and only blocks show that the line moves. Those that
// we no longer want are in it too, but a source could repeat them at will.
static uint64_t line_moved_us(const struct request *request)
{
    const struct supplier *supplier = request->member->supplier;
    const uint64_t served_us = MAX(request->mark.asked_us, supplier->served_us);
    return MAX(served_us, MIN(supplier->duplicate_us, served_us + LONGEST_DUPLICATES_US));
}

static bool has_stalled(const struct request *request, uint64_t now_us)
{
    const struct supplier *supplier = request->member->supplier;
    uint64_t patience_us = pace_patience_us(&supplier->pace);
    const bool is_in_line = !request->is_overtaken && request->question == QUESTION_BLOCK;
    const uint64_t since_us = is_in_line ? line_moved_us(request) : request->mark.asked_us;
    if (supplier->silences > 0 && since_us >= supplier->silent_us &&
        !silence_means_missing(supplier))
        patience_us = backoff_delay(patience_us, supplier->silences, LAST_REMINDER_US);
    const struct source *source = supplier->source;
    if (now_us - since_us < patience_us || (source->unchecked_bytes > 0 && !request->is_overtaken))
        return false;
    // A slow link is no reason to ask others for a block, unless one has proved to be faster.
    // Whether they have it costs next to nothing to ask.
    return request->is_overtaken || request->question == QUESTION_HAVE ||
           request->member->fetch->newest_served_us > since_us + patience_us ||
           !supplier_is_trickling(supplier);
}

void request_check_stall(struct request *request, uint64_t now_us)
{
    struct supplier *supplier = request->member->supplier;
    if (supplier->was_lost)
        return;
    if (request->state == REQUEST_STALLED && now_us >= request->due_us)
        remind(request, now_us);
    if (request->state != REQUEST_OPEN)
        return;
    request->is_overtaken = request->number < supplier->newest_answered;
    const bool has_stall = has_stalled(request, now_us);
    request->is_overtaken &= has_stall;
    if (!has_stall)
        return;

    const uint64_t quiet_us = now_us - MAX(supplier->answered_us, supplier->silent_us);
    if (quiet_us >= pace_patience_us(&supplier->pace)) {
        supplier_fell_silent(supplier, now_us);
        if (!silence_means_missing(supplier))
            supplier->pace.window_bytes /= 2;
    }
    request_settle(request, REQUEST_STALLED, 0);
    request_linger(request);
    remind(request, now_us);
    need_mark(request->need);
}

static bool has_unemployed_member(const struct fetch *fetch)
{
    for (enum standing standing = STANDING_SURE; standing < STANDING_COLD; standing++) {
        LIST_EACH (struct member, member, &fetch->standings[standing], standing) {
            if (member->supplier->open_blocks.count == 0 && member->hits > 0)
                return true;
        }
    }
    return false;
}

void fetch_hedge_stragglers(struct fetch *fetch, uint64_t now_us)
{
    if (fetch->fresh.count > 0 || fetch->is_paused)
        return;
    const uint64_t late_us =
        fetch->latency_us == 0 ? FIRST_HEDGE_US : 2 * fetch->latency_us + HEDGE_SLACK_US;
    // When all sources are held up alike, the cause is on our side and duplicates would add to it.
    const uint64_t before_us = has_unemployed_member(fetch) ? now_us : fetch->newest_served_us;
    TABLE_EACH (struct member, member, &fetch->members, in_fetch) {
        LIST_EACH (struct request, request, &member->supplier->open_blocks, place.link) {
            if (request->mark.asked_us >= before_us || now_us - request->mark.asked_us < late_us)
                break;
            struct want *want = want_find(request->need, fetch);
            if (want != NULL && !want->is_hedged) {
                want->is_hedged = request->is_overdue = true;
                want_mark(want);
            }
        }
    }
}
