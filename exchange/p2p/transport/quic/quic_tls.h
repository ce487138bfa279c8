// The TLS inside QUIC: GnuTLS, with the certificates of security/certificate.h.
#pragma once

#include "exchange/p2p/security/secure.h"
#include "exchange/p2p/transport/quic/libngtcp2.h"

struct quic_tls {
    gnutls_session_t session;
    ngtcp2_crypto_conn_ref reference; // its owner sets this
    struct secure secure;             // `established` once the peer has proved its id
    char *refusal;                    // why we did not take its certificate
};

// Free them with gnutls.certificate_free_credentials, after their sessions.
MUST_CHECK bool quic_credentials_new(const struct identity *identity,
                                     gnutls_certificate_credentials_t *credentials,
                                     struct error *error);
// `dialled` is NULL for the listening side. Call quic_tls_fini even if it fails.
MUST_CHECK bool quic_tls_init(struct quic_tls *tls, gnutls_certificate_credentials_t credentials,
                              const struct peer_id *dialled, struct error *error);
void quic_tls_fini(struct quic_tls *tls);
