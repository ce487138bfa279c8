#include "exchange/routing/dht/announcer.h"

#include "exchange/routing/dht/announcement.h"
#include "runtime/base/log.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    BATCH_KEYS = 131072,                  // 10 MiB; more new pins than that wait for a round
    ROUND_INTERVAL_MS = 22 * 3600 * 1000, // records last 48 hours
    RETRY_MS = 60000,
    MIN_PAUSE_MS = 1000,
    PAUSE_FACTOR = 10, // an early round waits this many times as long as the last one took
};

struct announcer {
    struct announcer_options options;
    struct task task;
    uint64_t announced;
    struct buffer last_record;

    struct key_batch new_pins;
    struct announcement *new_announcement;

    bool is_in_round, is_read;
    struct store_cursor cursor;
    struct key_batch round_keys;
    struct announcement *round_announcement;
    size_t peers_at_round;
    uint64_t blocks_at_round, round_started_ms;
    uint64_t round_due_ms, pause_until_ms;
    struct timer alarm;
};

static uint64_t now_ms(const struct announcer *announcer)
{
    return runtime_now_ms(announcer->options.dht->runtime);
}

static void round_within(struct announcer *announcer, uint64_t delay_ms)
{
    announcer->round_due_ms = MIN(announcer->round_due_ms, now_ms(announcer) + delay_ms);
}

static void count_outcome(struct announcer *announcer, size_t announced, size_t failed)
{
    announcer->announced += announced;
    if (failed > 0) {
        log_debug("%zu announcements reached no peer, and will be tried again", failed);
        round_within(announcer, RETRY_MS);
    }
    task_wake(&announcer->task);
}

static void on_new_pins_announced(void *context, size_t announced, size_t failed)
{
    ((struct announcer *)context)->new_announcement = NULL;
    count_outcome(context, announced, failed);
}

static void on_round_announced(void *context, size_t announced, size_t failed)
{
    ((struct announcer *)context)->round_announcement = NULL;
    count_outcome(context, announced, failed);
}

// False if we have no address to announce in this DHT.
static bool encode_own_record(const struct announcer *announcer, struct buffer *out)
{
    const struct announcer_options *options = &announcer->options;
    struct multiaddr addresses[PEER_RECORD_MAX_ADDRESSES];
    const size_t count = options->own_addresses(options->context, addresses, COUNT_OF(addresses));
    return dht_encode_own_record(options->dht, addresses, count, out) > 0;
}

// Looks at our addresses again: they change as networks come and go.
static bool has_address(struct announcer *announcer)
{
    struct buffer record = { 0 };
    const bool has = encode_own_record(announcer, &record);
    if (!view_equal(buffer_view(&record), buffer_view(&announcer->last_record)))
        round_within(announcer, 0);
    buffer_fini(&announcer->last_record);
    announcer->last_record = record;
    return has;
}

// Empties the batch. What cannot be announced now is left to a later round.
static struct announcement *announce(struct announcer *announcer, struct key_batch *batch,
                                     announcement_callback *done)
{
    struct dht *dht = announcer->options.dht;
    struct announcement *announcement = NULL;
    struct buffer record = { 0 };
    if (dht_has_entry_point(dht) && encode_own_record(announcer, &record))
        announcement = announcement_start(dht, batch, buffer_view(&record), done, announcer);
    else
        round_within(announcer, 0);
    buffer_fini(&record);
    buffer_fini(&batch->keys);
    *batch = (struct key_batch){ 0 };
    return announcement;
}

static enum store_result read_next_key(struct announcer *announcer)
{
    struct store *store = announcer->options.store;
    struct pin pin;
    bool is_pinned = false;
    const enum store_result result =
        announcer->options.provide == PROVIDE_ALL
            ? store_next_block(store, &announcer->task, announcer->options.audience,
                               &announcer->cursor, &pin.root, &is_pinned)
            : store_next_pin(store, &announcer->task, NULL, announcer->options.audience,
                             &announcer->cursor, &pin);
    if (result == STORE_DONE && pin.root.hash != HASH_IDENTITY)
        key_batch_add(&announcer->round_keys, cid_multihash(&pin.root));
    return result;
}

static void continue_round(struct announcer *announcer)
{
    if (announcer->round_announcement != NULL)
        return;
    while (!announcer->is_read && announcer->round_keys.count < BATCH_KEYS) {
        const enum store_result result = read_next_key(announcer);
        if (result == STORE_LATER)
            return;
        announcer->is_read = result != STORE_DONE;
    }
    if (announcer->round_keys.count > 0) {
        announcer->round_announcement =
            announce(announcer, &announcer->round_keys, on_round_announced);
    } else {
        const uint64_t pause_ms = PAUSE_FACTOR * (now_ms(announcer) - announcer->round_started_ms);
        announcer->is_in_round = false;
        announcer->pause_until_ms = MIN(now_ms(announcer) + MAX(pause_ms, MIN_PAUSE_MS),
                                        announcer->round_started_ms + ROUND_INTERVAL_MS);
    }
    task_wake(&announcer->task);
}

static void start_round(struct announcer *announcer)
{
    announcer->is_in_round = true;
    announcer->is_read = false;
    announcer->cursor = (struct store_cursor){ 0 };
    announcer->peers_at_round = announcer->options.dht->table.proven_count;
    announcer->blocks_at_round = store_usage(announcer->options.store).blocks;
    announcer->round_started_ms = now_ms(announcer);
    announcer->round_due_ms = announcer->round_started_ms + ROUND_INTERVAL_MS;
    task_wake(&announcer->task);
}

static void plan_round(struct announcer *announcer)
{
    const size_t peers = announcer->options.dht->table.proven_count;
    const bool provides_all = announcer->options.provide == PROVIDE_ALL;
    announcer->peers_at_round = MIN(announcer->peers_at_round, peers);
    if (peers == 0)
        return; // the first one wakes us
    if ((peers > announcer->peers_at_round && announcer->peers_at_round < DHT_BUCKET_SIZE) ||
        (provides_all &&
         store_usage(announcer->options.store).blocks != announcer->blocks_at_round))
        round_within(announcer, 0);

    const bool can_announce = has_address(announcer);
    const uint64_t start_ms = MAX(announcer->round_due_ms, announcer->pause_until_ms);
    if (start_ms > now_ms(announcer))
        timer_start(&announcer->alarm, MIN(start_ms - now_ms(announcer), RETRY_MS));
    else if (can_announce)
        start_round(announcer);
    else
        timer_start(&announcer->alarm, RETRY_MS);
}

static void step(struct task *task)
{
    struct announcer *announcer = CONTAINER_OF(task, struct announcer, task);
    if (announcer->new_announcement == NULL && announcer->new_pins.count > 0)
        announcer->new_announcement =
            announce(announcer, &announcer->new_pins, on_new_pins_announced);
    if (announcer->is_in_round)
        continue_round(announcer);
    else
        plan_round(announcer);
}

static void on_alarm(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct announcer, alarm)->task);
}

struct announcer *announcer_new(const struct announcer_options *options)
{
    struct announcer *announcer = NEW(struct announcer);
    announcer->options = *options;
    task_init(&announcer->task, options->dht->runtime, step);
    timer_init(&announcer->alarm, options->dht->runtime, on_alarm);
    options->dht->growth_watcher = &announcer->task;
    task_wake(&announcer->task);
    return announcer;
}

void announcer_free(struct announcer *announcer)
{
    announcer->options.dht->growth_watcher = NULL;
    announcement_cancel(announcer->new_announcement);
    announcement_cancel(announcer->round_announcement);
    task_cancel(&announcer->task);
    timer_stop(&announcer->alarm);
    buffer_fini(&announcer->new_pins.keys);
    buffer_fini(&announcer->round_keys.keys);
    buffer_fini(&announcer->last_record);
    free(announcer);
}

void announcer_add(struct announcer *announcer, const struct cid *root)
{
    if (announcer->new_pins.count >= BATCH_KEYS)
        round_within(announcer, 0);
    else if (root->hash != HASH_IDENTITY)
        key_batch_add(&announcer->new_pins, cid_multihash(root));
    task_wake(&announcer->task);
}

void announcer_wake(struct announcer *announcer)
{
    task_wake(&announcer->task);
}

void announcer_add_stats(const struct announcer *announcer, struct routing_stats *stats)
{
    stats->announced += announcer->announced;
    stats->announcements_waiting += announcer->new_pins.count + announcer->round_keys.count +
                                    announcement_keys_left(announcer->new_announcement) +
                                    announcement_keys_left(announcer->round_announcement);
}
