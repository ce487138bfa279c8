#include "exchange/p2p/transport/transport.h"

#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/transport/circuit.h"
#include "exchange/p2p/transport/quic/quic.h"
#include "exchange/p2p/transport/tcp.h"
#include "exchange/p2p/transport/websocket/websocket.h"

// The most preferred first.
static const struct transport *const transports[] = {
    &tcp_transport,     &quic_transport, &websocket_transport, &secure_websocket_transport,
    &circuit_transport,
};

size_t transport_rank(const struct multiaddr *address)
{
    struct multiaddr bare = *address;
    struct peer_id ignored;
    multiaddr_take_peer(&bare, &ignored);
    size_t rank = 0;
    while (rank < COUNT_OF(transports) && !transports[rank]->can_dial(&bare))
        rank++;
    return rank;
}

static const char *why_off(size_t rank)
{
    return rank < COUNT_OF(transports) && transports[rank]->why_off != NULL
               ? transports[rank]->why_off()
               : NULL;
}

const struct transport *transport_for_dialling(const struct multiaddr *address)
{
    const size_t rank = transport_rank(address);
    return rank < COUNT_OF(transports) && why_off(rank) == NULL ? transports[rank] : NULL;
}

const char *transport_why_off(const struct multiaddr *address)
{
    struct multiaddr bare = *address, relay;
    struct peer_id ignored;
    multiaddr_take_peer(&bare, &ignored);
    return why_off(transport_rank(circuit_address_split(&bare, &relay, &ignored) ? &relay : &bare));
}

const struct transport *transport_for_listening(const struct multiaddr *address)
{
    const struct transport *transport = transport_for_dialling(address);
    struct sockaddr_storage ip;
    return transport != NULL && transport->listen != NULL && multiaddr_ip(address, &ip) ? transport
                                                                                        : NULL;
}

const char *multiaddr_missing_transport(const struct multiaddr *address)
{
    return multiaddr_is_dnsaddr(address) || transport_for_dialling(address) != NULL
               ? NULL
               : multiaddr_outermost_protocol(address);
}
