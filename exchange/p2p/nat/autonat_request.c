#include "exchange/p2p/nat/autonat_request.h"

#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/nat/autonat.pb.h"
#include "exchange/p2p/transport/transport.h"
#include "runtime/base/protobuf.h"

enum { MAX_LISTED_ADDRESSES = 50 };

static bool decode_1(struct view bytes, const struct peer_id *asker, struct protobuf_views *listed)
{
    struct view dial = { 0 }, peer = { 0 }, id = { 0 };
    wire_autonat_1 message = { .dial = protobuf_into(&dial) };
    return protobuf_decode(bytes, wire_autonat_1_fields, &message) && message.type == 0 &&
           protobuf_decode(dial, wire_dial_1_fields, &(wire_dial_1){ protobuf_into(&peer) }) &&
           protobuf_decode(peer, wire_peer_1_fields,
                           &(wire_peer_1){ protobuf_into(&id), protobuf_each_into(listed) }) &&
           view_equal(id, peer_id_bytes(asker));
}

static bool decode_2(struct view bytes, struct protobuf_views *listed, uint64_t *nonce)
{
    struct view inner = { 0 };
    wire_autonat message = { .request = protobuf_into(&inner) };
    wire_dial_request request = { .addresses = protobuf_each_into(listed) };
    const bool is_valid = protobuf_decode(bytes, wire_autonat_fields, &message) &&
                          inner.length > 0 &&
                          protobuf_decode(inner, wire_dial_request_fields, &request);
    *nonce = request.nonce;
    return is_valid;
}

static bool is_listed(const struct autonat_request *request, const struct multiaddr *address)
{
    for (size_t i = 0; i < request->address_count; i++)
        if (multiaddr_equal(&request->addresses[i], address))
            return true;
    return false;
}

bool autonat_request_decode(enum autonat_version version, struct view bytes,
                            const struct peer_id *asker, const struct multiaddr *from,
                            struct autonat_request *request)
{
    struct view views[MAX_LISTED_ADDRESSES];
    struct protobuf_views listed = { .out = views, .capacity = COUNT_OF(views) };
    *request = (struct autonat_request){ 0 };
    if (version == AUTONAT_1 ? !decode_1(bytes, asker, &listed)
                             : !decode_2(bytes, &listed, &request->nonce))
        return false;
    struct sockaddr_storage ip;
    if (!multiaddr_is_public_ip(from) || !multiaddr_ip(from, &ip))
        return true;
    const size_t wanted = version == AUTONAT_1 ? AUTONAT_MAX_DIALS : 1;
    for (uint32_t i = 0; i < listed.count && request->address_count < wanted; i++) {
        struct multiaddr address;
        struct peer_id id;
        struct error ignored;
        // In version 1 an asker behind a NAT may know only its ports.
        if (!multiaddr_decode(views[i], &address, &ignored) ||
            (version == AUTONAT_1 && !multiaddr_set_ip(&address, (const struct sockaddr *)&ip)))
            continue;
        multiaddr_take_peer(&address, &id);
        if (multiaddr_has_same_ip(&address, from) && !multiaddr_is_relayed(&address) &&
            transport_for_listening(&address) != NULL && !is_listed(request, &address)) {
            request->addresses[request->address_count++] = address;
            request->index = i;
        }
    }
    return true;
}
