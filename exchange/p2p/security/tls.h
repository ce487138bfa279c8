// TLS 1.3 as libp2p uses it (libp2p specs, tls), with OpenSSL.
#pragma once

#include "exchange/p2p/security/secure.h"

// The settings and certificate that a host's connections share. Making one takes milliseconds.
// Without an identity it is for the web.
struct tls_context;

MUST_CHECK struct tls_context *tls_context_new(const struct identity *identity,
                                               struct error *error);
// After its connections. Takes NULL.
void tls_context_free(struct tls_context *context);

// `dialled` is NULL for the listening side.
struct secure *tls_new(struct tls_context *context, const struct peer_id *dialled);

// An ordinary client instead, which checks the server's name, or IP, against the system's roots.
struct secure *tls_new_web_client(const char *name, struct error *error);
