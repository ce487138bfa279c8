// Noise_XX_25519_ChaChaPoly_SHA256 as libp2p uses it (libp2p specs, noise).
#pragma once

#include "exchange/p2p/security/secure.h"

// `identity` is borrowed. `dialled` is NULL for the listening side.
struct secure *noise_new(const struct identity *identity, const struct peer_id *dialled);
