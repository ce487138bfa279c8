#include "exchange/routing/dht/refresher.h"

#include "runtime/base/backoff.h"
#include "runtime/base/log.h"

#include <sodium.h>

enum {
    REFRESH_INTERVAL_MS = 10 * 60 * 1000,
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 30000,
    RANDOM_LOOKUPS = 3,
};

static void on_ended(void *context, const struct dht_lookup_result *result)
{
    struct refresher *refresher = context;
    refresher->lookup = NULL;
    uint64_t pause_ms = REFRESH_INTERVAL_MS;
    if (result->count > 0) {
        refresher->failures = 0;
    } else if (result->error != NULL) {
        log_debug("no DHT peer answered: %s", result->error->message);
        pause_ms = backoff_delay(FIRST_RETRY_MS, refresher->failures++, LONGEST_RETRY_MS);
    }
    const bool goes_on = result->explored_bits > 0 && refresher->lookups_done < RANDOM_LOOKUPS;
    refresher->lookups_done = goes_on ? refresher->lookups_done + 1 : 0;
    timer_start(&refresher->timer, goes_on ? 0 : pause_ms);
}

static void look_up(struct timer *timer)
{
    static const struct dht_lookup_events events = { .ended = on_ended };
    struct refresher *refresher = CONTAINER_OF(timer, struct refresher, timer);
    struct peer_id target = refresher->dht->own_id;
    if (refresher->lookups_done > 0) {
        target = (struct peer_id){ 2 + SHA2_256_BYTES, { HASH_SHA2_256, SHA2_256_BYTES } };
        randombytes_buf(target.bytes + 2, SHA2_256_BYTES);
    }
    refresher->lookup =
        dht_lookup_start(refresher->dht, DHT_FIND_NODE, peer_id_bytes(&target), &events, refresher);
}

void refresher_start(struct refresher *refresher, struct dht *dht)
{
    *refresher = (struct refresher){ .dht = dht };
    timer_init(&refresher->timer, dht->runtime, look_up);
    timer_start(&refresher->timer, 0);
}

void refresher_stop(struct refresher *refresher)
{
    if (refresher->dht == NULL)
        return;
    timer_stop(&refresher->timer);
    dht_lookup_cancel(refresher->lookup);
}
