// The DNS messages of libp2p's mDNS (libp2p specs, discovery/mdns).
#pragma once

#include "exchange/routing/common/contact.h"

#include <netinet/in.h>

enum { MDNS_MAX_PACKET_BYTES = 9000, MDNS_MAX_PACKET_PEERS = 8 };

void mdns_encode_query(struct buffer *out);
void mdns_encode_answer(const struct peer_id *id, const struct multiaddr *addresses, size_t count,
                        struct in_addr interface, struct buffer *out);

struct mdns_packet {
    bool asks_for_peers;
    struct contact peers[MDNS_MAX_PACKET_PEERS];
    size_t peer_count;
};

MUST_CHECK bool mdns_decode(struct view bytes, struct mdns_packet *packet);
