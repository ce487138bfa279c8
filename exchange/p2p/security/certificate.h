// libp2p's certificates (libp2p specs, tls): self-signed under a throw-away key, for which the
// peer's identity vouches in an extension.
#pragma once

#include "exchange/p2p/security/secure.h"

#include <openssl/types.h>

// NULL if OpenSSL fails.
X509 *certificate_new(const struct identity *identity, EVP_PKEY *key);
// Sets `secure->peer`.
MUST_CHECK bool certificate_authenticate(X509 *certificate, struct secure *secure,
                                         struct error *error);
