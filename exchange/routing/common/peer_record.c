#include "exchange/routing/common/peer_record.h"

#include "exchange/routing/common/routing.pb.h"
#include "runtime/base/memory.h"
#include "runtime/base/protobuf.h"

bool peer_record_decode(struct view bytes, struct peer_record *record)
{
    struct view id = { 0 };
    struct protobuf_views addresses = { .out = record->addresses,
                                        .capacity = COUNT_OF(record->addresses) };
    KadPeer peer = { protobuf_into(&id), protobuf_each_into(&addresses) };
    struct error ignored;
    if (!protobuf_decode(bytes, KadPeer_fields, &peer) ||
        !peer_id_decode(id, &record->id, &ignored))
        return false;
    record->address_count = addresses.count;
    return true;
}

void peer_record_encode(const struct peer_record *record, struct buffer *out)
{
    const struct view id = peer_id_bytes(&record->id);
    struct protobuf_views addresses = { .in = record->addresses, .count = record->address_count };
    const KadPeer peer = { protobuf_from(&id), protobuf_each_from(&addresses) };
    protobuf_encode(KadPeer_fields, &peer, 0, out);
}
