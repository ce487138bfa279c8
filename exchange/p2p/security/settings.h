// What a host's owner chooses about its security.
#pragma once

#include "runtime/base/bytes.h"

enum security { SECURITY_TLS = 1, SECURITY_NOISE = 2 };
enum { SWARM_KEY_BYTES = 32 };

// Kubo's swarm.key format.
MUST_CHECK bool swarm_key_parse(struct view text, uint8_t key[static SWARM_KEY_BYTES],
                                struct error *error);
