// Private networks (libp2p specs, pnet), sans-IO. Each direction sends a nonce in clear, and XORs
// all that follows with one XSalsa20 stream under the swarm's key.
#pragma once

#include "exchange/p2p/security/settings.h"
#include "runtime/base/span.h"

enum { PNET_NONCE_BYTES = 24 };

struct pnet_direction {
    uint8_t nonce[PNET_NONCE_BYTES];
    uint64_t position;
};

struct pnet {
    const uint8_t *key; // borrowed
    struct pnet_direction sending, receiving;
    size_t nonce_bytes_received;
};

// The caller sends `sending.nonce` first, as it is.
void pnet_init(struct pnet *pnet, const uint8_t key[static SWARM_KEY_BYTES]);
// Both work in place. Decrypting returns what is left after the peer's nonce.
void pnet_encrypt(struct pnet *pnet, struct span bytes);
struct view pnet_decrypt(struct pnet *pnet, struct span bytes);
