// What an AutoNAT request of either version makes us dial.
#pragma once

#include "exchange/p2p/address/multiaddr.h"

enum autonat_version { AUTONAT_1, AUTONAT_2 };
enum { AUTONAT_MAX_DIALS = 4 };

struct autonat_request {
    // All at the public IP of the asker; none if it named no such address. Version 2 has one.
    struct multiaddr addresses[AUTONAT_MAX_DIALS];
    size_t address_count;
    uint32_t index; // of that one, in the request
    uint64_t nonce;
};

// False if it is malformed, or in another peer's name.
MUST_CHECK bool autonat_request_decode(enum autonat_version version, struct view bytes,
                                       const struct peer_id *asker, const struct multiaddr *from,
                                       struct autonat_request *request);
