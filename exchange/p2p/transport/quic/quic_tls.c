#include "exchange/p2p/transport/quic/quic_tls.h"

#include "exchange/p2p/security/certificate.h"
#include "runtime/base/memory.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/x509.h>
#include <stdlib.h>

static const char priorities[] =
    "%DISABLE_TLS13_COMPAT_MODE:NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:"
    "+AES-256-GCM:+CHACHA20-POLY1305:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1";

static bool check(int result, struct error *error)
{
    return result >= 0 || FAIL(error, STATUS_FAILED, "tls: %s", gnutls.strerror(result));
}

bool quic_credentials_new(const struct identity *identity,
                          gnutls_certificate_credentials_t *credentials, struct error *error)
{
    if (!check(gnutls.certificate_allocate_credentials(credentials), error))
        return false;
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    EVP_PKEY *key = memory_require(EVP_EC_gen("P-256"));
    X509 *certificate = memory_require(certificate_new(identity, key));
    gnutls_datum_t certificate_der = { 0 }, key_der = { 0 };
    certificate_der.size = (unsigned)i2d_X509(certificate, &certificate_der.data);
    key_der.size = (unsigned)i2d_PrivateKey(key, &key_der.data);
    const bool ok = check(gnutls.certificate_set_x509_key_mem(*credentials, &certificate_der,
                                                              &key_der, GNUTLS_X509_FMT_DER),
                          error);
    OPENSSL_clear_free(key_der.data, key_der.size);
    OPENSSL_free(certificate_der.data);
    X509_free(certificate);
    EVP_PKEY_free(key);
    if (!ok)
        gnutls.certificate_free_credentials(*credentials);
    return ok;
}

static int verify_peer(gnutls_session_t session)
{
    struct quic_tls *tls =
        CONTAINER_OF(gnutls.session_get_ptr(session), struct quic_tls, reference);
    unsigned count = 0;
    const gnutls_datum_t *chain = gnutls.certificate_get_peers(session, &count);
    X509 *certificate = chain != NULL && count == 1
                            ? d2i_X509(NULL, &(const uint8_t *){ chain->data }, chain->size)
                            : NULL;
    struct error error;
    tls->secure.established =
        certificate != NULL ? certificate_authenticate(certificate, &tls->secure, &error)
                            : FAIL(&error, STATUS_INVALID, "the peer did not send one certificate");
    X509_free(certificate);
    ERR_clear_error();
    if (tls->secure.established)
        return 0;
    free(tls->refusal);
    tls->refusal = memory_printf("tls: %s", error.message);
    return GNUTLS_E_CERTIFICATE_ERROR;
}

bool quic_tls_init(struct quic_tls *tls, gnutls_certificate_credentials_t credentials,
                   const struct peer_id *dialled, struct error *error)
{
    static uint8_t name[] = "libp2p";
    const gnutls_datum_t alpn = { name, sizeof name - 1 };
    const bool is_client = dialled != NULL;
    secure_init(&tls->secure, NULL, dialled);
    if (!check(gnutls.init(&tls->session,
                           (is_client ? GNUTLS_CLIENT | GNUTLS_FORCE_CLIENT_CERT : GNUTLS_SERVER) |
                               GNUTLS_NO_TICKETS | GNUTLS_NO_END_OF_EARLY_DATA),
               error))
        return false;
    gnutls.session_set_ptr(tls->session, &tls->reference);
    gnutls.session_set_verify_function(tls->session, verify_peer);
    if (!is_client) // by default none is asked for, and nothing is verified
        gnutls.certificate_server_set_request(tls->session, GNUTLS_CERT_REQUIRE);
    return check(gnutls.priority_set_direct(tls->session, priorities, NULL), error) &&
           check(gnutls.credentials_set(tls->session, GNUTLS_CRD_CERTIFICATE, credentials),
                 error) &&
           check(gnutls.alpn_set_protocols(tls->session, &alpn, 1, GNUTLS_ALPN_MANDATORY), error) &&
           check(is_client ? ngtcp2.crypto_gnutls_configure_client_session(tls->session)
                           : ngtcp2.crypto_gnutls_configure_server_session(tls->session),
                 error);
}

void quic_tls_fini(struct quic_tls *tls)
{
    if (tls->session != NULL)
        gnutls.deinit(tls->session);
    free(tls->refusal);
}
