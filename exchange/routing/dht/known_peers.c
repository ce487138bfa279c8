#include "exchange/routing/dht/known_peers.h"

#include "runtime/base/backoff.h"

#include <stdlib.h>

enum { SAVE_INTERVAL_MS = 10 * 60 * 1000, MIN_SAVE_GAP_MS = 1000, MIN_PEERS_TO_SAVE = 4 };

static const char record_key[] = "public-dht";

struct known_peers {
    struct dht *dht;
    struct store *store;
    struct task task;
    struct timer timer;
    bool is_loaded, must_save;
    uint64_t saved_ms, intervals; // they double, so that a short run saves too
};

static bool load(struct known_peers *known)
{
    struct store_cursor cursor = { 0 };
    struct buffer value = { 0 };
    const enum store_result result =
        store_next_record(known->store, &known->task, STORE_TABLE_PEERS, &cursor, &value);
    struct view rest = buffer_view(&value), encoded;
    struct peer_record record;
    while (result == STORE_DONE && view_take_prefixed(&rest, &encoded) &&
           peer_record_decode(encoded, &record)) {
        const struct contact contact = contact_of_record(&record, REACH_PUBLIC_ONLY);
        if (contact.length > 0)
            peer_table_add(&known->dht->table, &contact, false);
    }
    buffer_fini(&value);
    return result != STORE_LATER;
}

static bool save(struct known_peers *known)
{
    const struct peer_table *table = &known->dht->table;
    if (table->proven_count < MIN_PEERS_TO_SAVE)
        return true; // we are probably offline, which says nothing about them
    struct closest closest = { .target = table->own, .capacity = COUNT_OF(closest.items) };
    peer_table_closest(table, &closest);
    struct buffer value = { 0 }, encoded = { 0 };
    for (size_t i = 0; i < closest.count; i++) {
        encoded.length = 0;
        contact_encode(closest.items[i].item, &encoded);
        buffer_append_prefixed(&value, buffer_view(&encoded));
    }
    const enum store_result result =
        store_set_record(known->store, &known->task, STORE_TABLE_PEERS, view_of_string(record_key),
                         buffer_view(&value), NULL);
    buffer_fini(&value);
    buffer_fini(&encoded);
    known->saved_ms = runtime_now_ms(known->dht->runtime);
    return result != STORE_LATER;
}

static void step(struct task *task)
{
    struct known_peers *known = CONTAINER_OF(task, struct known_peers, task);
    known->is_loaded = known->is_loaded || load(known);
    if (known->is_loaded && known->must_save)
        known->must_save = !save(known);
}

void known_peers_save(struct known_peers *known)
{
    if (runtime_now_ms(known->dht->runtime) < known->saved_ms + MIN_SAVE_GAP_MS)
        return;
    known->must_save = true;
    task_wake(&known->task);
}

static void on_timer(struct timer *timer)
{
    struct known_peers *known = CONTAINER_OF(timer, struct known_peers, timer);
    known_peers_save(known);
    timer_start(timer, backoff_delay(MIN_SAVE_GAP_MS, ++known->intervals, SAVE_INTERVAL_MS));
}

struct known_peers *known_peers_new(struct dht *dht, struct store *store)
{
    struct known_peers *known = NEW(struct known_peers);
    known->dht = dht;
    known->store = store;
    task_init(&known->task, dht->runtime, step);
    task_wake(&known->task);
    timer_init(&known->timer, dht->runtime, on_timer);
    timer_start(&known->timer, MIN_SAVE_GAP_MS);
    return known;
}

void known_peers_free(struct known_peers *known)
{
    task_cancel(&known->task);
    timer_stop(&known->timer);
    free(known);
}
