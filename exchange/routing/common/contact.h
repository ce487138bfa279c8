// A contact, in Kademlia's sense: a peer's id and where we may dial it. Also the filter that every
// address from a stranger passes.
#pragma once

#include "exchange/p2p/host.h"
#include "exchange/routing/common/peer_record.h"

enum { CONTACT_ADDRESS_BYTES = 384 };

struct contact {
    struct peer_id id;
    enum reach reach;
    uint16_t length;
    uint8_t addresses[CONTACT_ADDRESS_BYTES]; // each with a length prefix
};

enum address_verdict { ADDRESS_USABLE, ADDRESS_LACKS_TRANSPORT, ADDRESS_OUT_OF_REACH };

// Keeps a usable address, if there is room. A DNS name is judged later, by the dialler.
enum address_verdict contact_add_address(struct contact *contact, const struct multiaddr *address);
// Adds the usable addresses of `other`. Returns whether any was new.
bool contact_merge(struct contact *contact, const struct contact *other);
struct contact contact_of_record(const struct peer_record *record, enum reach reach);
// Where a connected peer is known to listen.
struct contact contact_of_peer(const struct peer_info *peer, enum reach reach);
// As the user names one: a multiaddr that ends in /p2p/ID.
MUST_CHECK bool contact_parse(const char *text, struct contact *contact, struct error *error);

size_t contact_addresses(const struct contact *contact,
                         struct multiaddr out[static PEER_MAX_ADDRESSES]);
// Appends it as a peer record.
void contact_encode(const struct contact *contact, struct buffer *out);

// Whether it starts with an IP address or a name that has no meaning on the public internet.
bool address_is_local(const struct multiaddr *address);

// One behind a relay may be anywhere, wherever the relay is.
static inline bool peer_is_local(const struct peer_info *peer)
{
    return !peer->is_relayed && address_is_local(&peer->address);
}

// How far we follow what a source tells us. Only one that is itself local, and that we were allowed
// to reach there, may point at other local addresses.
static inline enum reach reach_granted_by(enum reach source_reach, bool source_is_local)
{
    return source_is_local ? source_reach : REACH_PUBLIC_ONLY;
}
