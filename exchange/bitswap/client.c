// A block comes without its name, so wrong data looks like a block that was never asked for: a
// stray. An honest peer may send a few, wanted by our peer id before a restart. A stray is taken
// for a lie when a question then goes unanswered, or when more follow.
#include "exchange/bitswap/client.h"

#include "exchange/bitswap/history.h"
#include "exchange/bitswap/outbound.h"
#include "exchange/bitswap/slow_link.h"
#include "exchange/bitswap/traffic.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_WANTS = 1000, // Kubo and Helia silently drop what is over 1024
    MAX_UNCHECKED_BYTES = 48 << 20,
    MAX_STRAYS = 3,
    STRAY_SUSPICION_MS = 5000,
    STRAY_MEMORY_MS = 2 * 60 * 1000, // also the longest that Kubo takes over sending a message
    MAX_BLOCKS_OWED = 8 * MAX_WANTS,
    MAX_SURPLUS_BLOCKS = 64,
    QUIET_MS = 500,
    THIN_QUIET_MS = 8000, // such a link pauses for seconds over a lost packet
};

static const char wrong_data[] = "sent wrong data, which matches no block that was asked for";

static struct partner *partner_of(struct source *source)
{
    return CONTAINER_OF(source, struct partner, source);
}

static uint64_t now_ms(const struct partner *partner)
{
    return runtime_now_ms(partner->engine->runtime);
}

static void ban(struct partner *partner, const char *reason)
{
    if (partner->is_banned)
        return;
    partner->is_banned = true;
    partner->asking.blocks_owed = 0; // for when the ban is over
    if (partner_is_source(partner))
        source_report_misbehaviour(&partner->source, reason);
    partner->engine->transport->ban(partner, reason);
}

static void send_wantlist(struct partner *partner)
{
    struct asking *asking = &partner->asking;
    if (asking->wantlist.length == 0)
        return;
    struct buffer message = { 0 };
    message_add_wantlist(&message, buffer_view(&asking->wantlist));
    lane_send(partner, LANE_CONTROL, &message, NULL);
    buffer_fini(&message);
    asking->wantlist.length = 0;
    asking->has_cancels = false;
}

static void flush(struct task *task)
{
    struct partner *partner = CONTAINER_OF(task, struct partner, asking.flush);
    send_wantlist(partner);
    if (partner->asking.is_exposed)
        ban(partner, wrong_data);
}

static void add_entry(struct partner *partner, const struct cid *cid, struct wantlist_entry entry)
{
    struct asking *asking = &partner->asking;
    if (!partner->is_connected || partner->is_banned)
        return;
    // Kubo applies a message's cancels after its wants, too late to make room for them.
    if (asking->has_cancels && !entry.is_cancel)
        send_wantlist(partner);
    if (asking->history == NULL)
        asking->history = NEW(struct history);
    if (history_add(asking->history, cid))
        asking->amnesty_until_ms = now_ms(partner) + STRAY_MEMORY_MS;
    entry.cid = cid_bytes(cid);
    wantlist_add_entry(&asking->wantlist, &entry);
    asking->has_cancels |= entry.is_cancel;
    task_wake(&asking->flush);
}

static void owe_block(struct asking *asking)
{
    asking->blocks_owed = MIN(asking->blocks_owed + 1, MAX_BLOCKS_OWED);
}

static void ask(struct source *source, const struct cid *cid, enum question question)
{
    struct partner *partner = partner_of(source);
    struct asking *asking = &partner->asking;
    // Kubo forgets the order within a message, and goes by priority.
    asking->priority = asking->priority > 1 ? asking->priority - 1 : INT32_MAX;
    owe_block(asking);
    add_entry(partner, cid,
              (struct wantlist_entry){ .priority = asking->priority,
                                       .wants_have = question == QUESTION_HAVE,
                                       .wants_dont_have = true });
}

static void cancel(struct source *source, const struct cid *cid)
{
    add_entry(partner_of(source), cid, (struct wantlist_entry){ .is_cancel = true });
}

// Whether bytes have come since the last look, but no whole message for a while.
static bool is_trickling(struct source *source)
{
    struct partner *partner = partner_of(source);
    struct asking *asking = &partner->asking;
    const uint64_t received = partner->engine->transport->received_bytes(partner);
    if (received > asking->seen_bytes + CHATTER_BYTES) {
        asking->seen_bytes = received;
        asking->trickle_ms = now_ms(partner);
    }
    return now_ms(partner) - asking->message_ms > QUIET_MS &&
           now_ms(partner) - asking->trickle_ms <
               (partner_is_thin(partner) ? THIN_QUIET_MS : QUIET_MS);
}

static void remind(struct source *source, const struct cid *cid, enum question question)
{
    struct partner *partner = partner_of(source);
    struct asking *asking = &partner->asking;
    // On a slow link the answer may be halfway here, and a reminder would have it sent twice.
    if (is_trickling(source))
        return;
    asking->is_exposed |=
        asking->strays > 0 && now_ms(partner) - asking->stray_ms < STRAY_SUSPICION_MS;
    ask(source, cid, question);
}

static void note_stray(struct partner *partner)
{
    struct asking *asking = &partner->asking;
    if (now_ms(partner) < asking->amnesty_until_ms)
        return;
    if (now_ms(partner) - asking->stray_ms > STRAY_MEMORY_MS)
        asking->strays = 0;
    asking->stray_ms = now_ms(partner);
    if (++asking->strays >= MAX_STRAYS)
        ban(partner, wrong_data);
}

static void take_named(struct source *source, struct block *block_or_null)
{
    struct partner *partner = partner_of(source);
    struct asking *asking = &partner->asking;
    if (block_or_null == NULL) {
        ban(partner, "sent a block that is too large or has an unusable hash");
        return;
    }
    const bool is_useful = source_report_block(source, block_or_null);
    traffic_note_received(partner, block_or_null->data.length, is_useful);
    if (is_useful) {
        owe_block(asking);            // Helia may send it twice
        asking->amnesty_until_ms = 0; // blocks come in order, so the late ones are through
    } else if (asking->history == NULL || !history_contains(asking->history, &block_or_null->cid)) {
        note_stray(partner);
    }
}

static void dial(struct source *source)
{
    partner_of(source)->engine->transport->dial(partner_of(source));
}

static void let_go(struct source *source)
{
    partner_of(source)->engine->transport->let_go(partner_of(source));
}

bool partner_is_source(const struct partner *partner)
{
    return partner->source.references > 0;
}

struct source *partner_source(struct partner *partner, const char *name)
{
    static const struct source_kind kind = { .connect = dial,
                                             .ask = ask,
                                             .remind = remind,
                                             .is_trickling = is_trickling,
                                             .cancel = cancel,
                                             .free = let_go,
                                             .named = take_named };
    if (partner_is_source(partner))
        return source_retain(&partner->source);
    const struct source_limits limits = { .max_wants = MAX_WANTS,
                                          .max_bytes = MAX_WANTED_BYTES,
                                          .answers_have = partner->version == BITSWAP_1_2,
                                          .remembers_misses = true };
    source_init(&partner->source, &kind, partner->engine->runtime, name, limits);
    return &partner->source;
}

void client_init(struct partner *partner)
{
    task_init(&partner->asking.flush, partner->engine->runtime, flush);
}

void client_fini(struct partner *partner)
{
    task_cancel(&partner->asking.flush);
    buffer_fini(&partner->asking.wantlist);
    free(partner->asking.history);
}

void client_report_down(struct partner *partner, const char *reason)
{
    struct asking *asking = &partner->asking;
    asking->wantlist.length = 0;
    asking->has_cancels = asking->is_exposed = false;
    asking->seen_bytes = 0;
    if (partner_is_source(partner))
        source_report_down(&partner->source, reason);
}

void client_note_message(struct partner *partner)
{
    partner->asking.message_ms = now_ms(partner);
    partner->asking.seen_bytes = partner->engine->transport->received_bytes(partner);
}

void client_take_block(struct partner *partner, struct cid_prefix prefix, struct view data,
                       struct blob *message)
{
    if (partner->is_banned)
        return;
    if (--partner->asking.blocks_owed < -MAX_SURPLUS_BLOCKS)
        ban(partner, "kept sending blocks that were not asked for");
    else if (partner_is_source(partner) && partner->source.unchecked_bytes < MAX_UNCHECKED_BYTES)
        source_receive_unnamed(&partner->source, prefix, data, message);
    else
        traffic_note_received(partner, data.length, false);
}

void client_take_presence(struct partner *partner, const struct cid *cid, bool has)
{
    if (!partner_is_source(partner) || partner->is_banned)
        return;
    if (has)
        source_report_have(&partner->source, cid);
    else
        source_report_missing(&partner->source, cid, NULL);
}
