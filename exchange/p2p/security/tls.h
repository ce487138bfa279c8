// TLS 1.3 as libp2p uses it (libp2p specs, tls), with OpenSSL.
#pragma once

#include "exchange/p2p/security/secure.h"

// The settings and certificate that a host's connections share. Making one takes milliseconds.
struct tls_context;

MUST_CHECK struct tls_context *tls_context_new(const struct identity *identity,
                                               struct error *error);
// After its connections. Takes NULL.
void tls_context_free(struct tls_context *context);

// `dialled` is NULL for the listening side.
struct secure *tls_new(struct tls_context *context, const struct peer_id *dialled);
