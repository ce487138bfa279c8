#include "exchange/routing/dht/dht_message.h"

#include "exchange/routing/common/routing.pb.h"
#include "runtime/base/memory.h"
#include "runtime/base/protobuf.h"

bool dht_message_decode(struct view bytes, struct dht_message *message)
{
    struct view record = { 0 };
    message->key = message->value = record;
    struct protobuf_views closer = { .out = message->closer,
                                     .capacity = COUNT_OF(message->closer) };
    struct protobuf_views providers = { .out = message->providers,
                                        .capacity = COUNT_OF(message->providers) };
    KadMessage outer = {
        .key = protobuf_into(&message->key),
        .record = protobuf_into(&record),
        .closer_peers = protobuf_each_into(&closer),
        .provider_peers = protobuf_each_into(&providers),
    };
    KadRecord inner = { .value = protobuf_into(&message->value) };
    if (!protobuf_decode(bytes, KadMessage_fields, &outer) || outer.type > DHT_PING ||
        !protobuf_decode(record, KadRecord_fields, &inner))
        return false;
    message->type = (enum dht_message_type)outer.type;
    message->closer_count = closer.count;
    message->provider_count = providers.count;
    return true;
}

void dht_message_encode(const struct dht_message *message, struct buffer *out)
{
    struct buffer record = { 0 };
    const KadRecord inner = { protobuf_from(&message->key), protobuf_from(&message->value) };
    if (message->value.length > 0)
        protobuf_encode(KadRecord_fields, &inner, 0, &record);
    const struct view record_view = buffer_view(&record);
    struct protobuf_views closer = { .in = message->closer, .count = message->closer_count };
    struct protobuf_views providers = { .in = message->providers,
                                        .count = message->provider_count };
    const KadMessage outer = {
        .has_type = true,
        .type = message->type,
        .key = protobuf_from(&message->key),
        .record = protobuf_from(&record_view),
        .closer_peers = protobuf_each_from(&closer),
        .provider_peers = protobuf_each_from(&providers),
    };
    protobuf_encode(KadMessage_fields, &outer, PB_ENCODE_DELIMITED, out);
    buffer_fini(&record);
}
