// What the scheduler's files share. docs/internals/scheduler.md tells how the parts work together.
//
//   supplier  a source, as the scheduler knows it      member   a supplier within one fetch
//   need      a block that some fetch wants            want     a need within one fetch
//   request   what one supplier was, or will be, asked about one need, and what it answered
//
// Reports and timers only change state. Orders to sources and events to fetches come from the one
// task, or from a call to the public interface.
#pragma once

#include "exchange/scheduler.h"
#include "exchange/scheduler/pace.h"
#include "exchange/source/source.h"
#include "runtime/base/backoff.h"
#include "runtime/base/rate_limit.h"
#include "runtime/base/table.h"

enum { US_PER_MS = 1000, US_PER_SECOND = 1000000, REASON_BYTES = 400 };

struct scheduler {
    struct runtime *runtime;
    struct task task;
    struct table needs;
    struct list untidy;    // suppliers with requests to cancel
    struct list penalised; // banned or throttled suppliers that no fetch uses, oldest first
    struct list changed;   // fetches whose members have come, gone or changed standing
    struct list unplanned; // wants with news
    struct list ready;     // members that may have something to ask, in turn
    struct list throttled; // members that wait for the download limit
    struct rate_limit download_limit;
    struct timer throttle;
    uint64_t surveys;
    struct scheduler_stats stats;
};

enum supplier_state {
    SUPPLIER_UNTRIED,
    SUPPLIER_CONNECTING,
    SUPPLIER_UP,
    SUPPLIER_THROTTLED, // these three last until `resume_us`
    SUPPLIER_DOWN,
    SUPPLIER_BANNED,
};

struct supplier {
    struct source_observer observer;
    struct scheduler *scheduler;
    struct source *source;
    struct list members;
    struct list waiting; // members that wait for room in the window
    struct link untidy, penalised;

    enum supplier_state state;
    bool was_reached;
    bool is_confirmed; // it has been reached since it was last down
    bool was_lost;     // its requests are void
    uint32_t failures; // since its last block
    uint64_t resume_us;
    char fault[REASON_BYTES], miss_reason[REASON_BYTES];

    struct list open_blocks, open_probes; // requests, oldest first
    struct list lingering;                // stalled or missed, but still held by the source
    uint64_t open_bytes;
    struct pace pace;
    uint64_t unhinted_bytes; // the usual size of a block that was wanted without a hint
    uint64_t asked_count, newest_answered;
    uint64_t answered_us, silent_us;
    uint64_t served_us, duplicate_us; // its last block that we waited for, and its last other one
    uint32_t needless_probes; // cancelled unanswered, in the second before `needless_until_us`
    uint64_t needless_until_us;
    uint32_t silences; // in a row
    uint64_t survey;   // the last survey that found a request to it
};

// In the order in which they are asked.
enum standing {
    STANDING_SURE,     // likely to have any block: takes fresh wants
    STANDING_DOUBTFUL, // untested, or has some blocks: is asked which
    STANDING_COLD,     // silent, or has none: is asked when the others have failed
    STANDING_AWAY,     // cannot be asked at present
    STANDING_COUNT,
};

struct member {
    struct fetch *fetch;
    struct supplier *supplier;
    struct table_entry in_fetch; // by `supplier`
    struct link in_supplier, standing;
    struct link turn;                         // in ready, throttled, waiting, idle or paused
    struct list queued_blocks, queued_probes; // requests, by rank
    int64_t credit_bytes;                     // left of its turn
    uint32_t open_blocks;
    uint32_t hits, misses; // in a row
    bool has_missed, was_reached, was_refused;
    uint64_t block_us;
};

struct fetch {
    struct scheduler *scheduler;
    struct fetch_events events;
    void *context;
    struct table members;
    struct list standings[STANDING_COUNT];
    struct list idle;   // sure members with room and nothing to ask
    struct list paused; // members that wait for the pause to end
    struct link changed;
    bool is_hopeless;   // it has no source worth waiting for
    bool is_connecting; // to a source, for the first time
    bool despairs_of_discovery;
    char *discovery_report;

    struct list wants; // in the order wanted
    struct list fresh; // wants that any sure member may take, by rank
    uint64_t wanted_count;
    struct cid first_cid;
    uint32_t open_blocks;
    bool has_asked;
    uint64_t latency_us;       // of its blocks, smoothed; 0 before the first
    uint64_t newest_served_us; // when the most recently asked of them was asked
    uint64_t shuffle;

    struct timer tick;
    uint64_t timeout_us;
    uint64_t swept_us, next_sweep_us, throttled_us;
    uint64_t swept_clock_us, urgent_arrival_us; // on its clock
    bool is_paused;
    uint64_t paused_since_us, paused_total_us;
};

struct need {
    struct cid cid;
    struct table_entry entry;
    struct list wants, requests;
    uint32_t size_hint;
    struct block *block; // once it has come, until every want has had it
};

// A place in a queue that is kept in the order wanted, urgent ones first.
struct ranked {
    struct link link;
    uint64_t rank;
};

struct want {
    struct fetch *fetch;
    struct need *need;
    struct link in_fetch, in_need, unplanned;
    struct ranked fresh;
    bool is_tried;   // a source was asked for the block itself, so it is never fresh again
    bool is_waiting; // for its turn to be asked
    bool is_hedged, is_denied, is_expired;
    uint64_t wanted_us, next_discovery_us;
    // On the fetch's clock.
    uint64_t started_us, denied_us;
    uint64_t restart_us; // since the last sweep, for this want and all after it
};

enum request_state {
    REQUEST_PARKED, // could be asked, should the want come to need it
    REQUEST_QUEUED,
    REQUEST_OPEN,
    REQUEST_STALLED, // still open, but no longer counted on
    REQUEST_RESTING, // may be asked again at `due_us`
};

enum answer { ANSWER_UNASKED, ANSWER_NONE, ANSWER_HAVE, ANSWER_MISSING, ANSWER_FAILED };

struct request {
    struct need *need;
    struct member *member; // of one of the fetches that want the block from this supplier
    struct link in_need;
    struct ranked place; // in a queue of its member, or a list of its supplier
    enum request_state state;
    enum question question;
    enum answer answer;
    bool is_overdue, is_overtaken;
    uint32_t tries;
    uint32_t bytes; // expected
    uint64_t number;
    uint64_t due_us;
    struct pace_mark mark;
};

static inline uint64_t scheduler_now_us(const struct scheduler *scheduler)
{
    return runtime_now_us(scheduler->runtime);
}

// request.c

void ranked_insert(struct list *queue, struct ranked *item);
struct request *request_find(const struct need *need, const struct supplier *supplier);
struct request *request_new(struct need *need, struct member *member);
// Cancels it at the source, if need be.
void request_free(struct request *request);
void request_queue(struct request *request, const struct want *want, enum question question);
void request_send(struct request *request, enum question question);
// Takes it out of its queue or window, having brought `received_bytes`.
void request_settle(struct request *request, enum request_state state, uint64_t received_bytes);
// Keeps it among those that the source still holds.
void request_linger(struct request *request);
// Tells the source to forget it, if the source holds it, and parks it.
void request_withdraw(struct request *request);
void request_move(struct request *request, struct member *member);
// Whether the block itself can be expected of it.
bool request_is_live(const struct request *request);

// supplier.c

struct supplier *supplier_of(struct scheduler *scheduler, struct source *source);
// Its last member has gone. A ban or a Retry-After is kept for the next fetch.
void supplier_retire(struct supplier *supplier);
void supplier_free(struct supplier *supplier);
// Connects, or ends a rest, if it is time to.
void supplier_revive(struct supplier *supplier, uint64_t now_us);
void supplier_tidy(struct supplier *supplier);
void supplier_fell_silent(struct supplier *supplier, uint64_t now_us);
void supplier_note_needless_probe(struct supplier *supplier);
// Whether others keep bringing blocks before it can say that it has them.
bool supplier_is_outrun(const struct supplier *supplier);
bool supplier_is_trickling(const struct supplier *supplier);
bool supplier_has_room(const struct supplier *supplier, enum question question);

// member.c

struct member *member_find(const struct fetch *fetch, const struct supplier *supplier);
void member_free(struct member *member);
bool member_stands(const struct member *member, enum standing standing);
bool member_is_untested(const struct member *member);
void member_update_standing(struct member *member);
void member_hit(struct member *member);
void member_missed(struct member *member);
void fetch_mark_changed(struct fetch *fetch);
// Takes stock of the members, and has every want planned again.
void fetch_review(struct fetch *fetch);

// want.c

struct want *want_find(const struct need *need, const struct fetch *fetch);
void want_free(struct want *want);
void want_mark(struct want *want);
void need_mark(struct need *need);
// False if nobody was waiting for the block.
bool need_fulfil(struct need *need, struct block *block);
// Acts on the want's news, which may end it and raise an event.
void want_attend(struct want *want);

// plan.c

// Lines up the sources to ask next. False if no known source is likely to have the block.
bool want_plan(struct want *want);
bool want_is_live(const struct want *want);

// dispatch.c

void member_wake(struct member *member);
void members_wake(struct list *turns);
void fetch_wake_idle(struct fetch *fetch);
// Asks one question, or puts the member where it will be woken.
void member_take_turn(struct member *member);
// Corrects the download limit, which was charged what was expected.
void download_settle(struct scheduler *scheduler, uint64_t expected_bytes, uint64_t actual_bytes);

// clock.c

// Stands still while the fetch is paused.
uint64_t fetch_clock_us(const struct fetch *fetch);
void fetch_start_ticking(struct fetch *fetch);
void fetch_tick(struct timer *timer);

// stall.c

void request_check_stall(struct request *request, uint64_t now_us);
void fetch_hedge_stragglers(struct fetch *fetch, uint64_t now_us);

// failure.c

void want_describe_failure(const struct want *want, struct error *error);
