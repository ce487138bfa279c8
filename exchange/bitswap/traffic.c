#include "exchange/bitswap/traffic.h"

static struct meter advanced(struct meter meter, uint64_t now_ms)
{
    const uint64_t second = now_ms / 1000;
    if (second == meter.second)
        return meter;
    return (struct meter){ second, 0, second == meter.second + 1 ? meter.bytes : 0 };
}

static uint64_t rate_of(struct meter meter, uint64_t now_ms)
{
    meter = advanced(meter, now_ms);
    return meter.bytes + meter.previous_bytes * (1000 - now_ms % 1000) / 1000;
}

static void add(struct meter *meter, size_t bytes, const struct engine *engine)
{
    *meter = advanced(*meter, runtime_now_ms(engine->runtime));
    meter->bytes += bytes;
}

void traffic_note_sent(struct bitswap_peer *peer, size_t bytes)
{
    struct traffic *const both[] = { &peer->traffic, &peer->engine->traffic };
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->sent_bytes += bytes;
        add(&both[i]->sending, bytes, peer->engine);
    }
}

void traffic_note_received(struct bitswap_peer *peer, size_t bytes, bool is_useful)
{
    struct traffic *const both[] = { &peer->traffic, &peer->engine->traffic };
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        *(is_useful ? &both[i]->useful_bytes : &both[i]->duplicate_bytes) += bytes;
        add(&both[i]->receiving, bytes, peer->engine);
    }
}

struct bitswap_stats engine_stats(const struct engine *engine,
                                  const struct bitswap_peer *peer_or_null)
{
    const struct bitswap_peer *peer = peer_or_null;
    const struct traffic *traffic = peer != NULL ? &peer->traffic : &engine->traffic;
    const uint64_t now_ms = runtime_now_ms(engine->runtime);
    return (struct bitswap_stats){
        .sent_bytes = traffic->sent_bytes,
        .useful_bytes = traffic->useful_bytes,
        .duplicate_bytes = traffic->duplicate_bytes,
        .send_rate = rate_of(traffic->sending, now_ms),
        .receive_rate = rate_of(traffic->receiving, now_ms),
        .wants_held = peer != NULL ? table_count(&peer->ledger.wants) : engine->want_count,
    };
}
