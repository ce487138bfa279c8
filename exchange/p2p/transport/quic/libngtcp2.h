// ngtcp2 and GnuTLS, loaded on first use: they would double the time that a command takes to start.
// Where ngtcp2 0.12 differs from 1.x, it is given the newer names here.
#pragma once

#include "runtime/base/bytes.h"

#include <ngtcp2/ngtcp2_crypto.h>
#include <ngtcp2/ngtcp2_crypto_gnutls.h>

// clang-format off
#if NGTCP2_VERSION_NUM < 0x010000
#define NGTCP2_CRYPTO_LIBRARY "libngtcp2_crypto_gnutls.so.2"
#define ngtcp2_ccerr ngtcp2_connection_close_error
#define ngtcp2_ccerr_set_liberr ngtcp2_connection_close_error_set_transport_error_liberr
#define ngtcp2_ccerr_set_tls_alert ngtcp2_connection_close_error_set_transport_error_tls_alert
#define ngtcp2_conn_get_ccerr ngtcp2_conn_get_connection_close_error
#define ngtcp2_conn_info ngtcp2_conn_stat
#define ngtcp2_conn_get_conn_info_versioned ngtcp2_conn_get_conn_stat_versioned
#define ngtcp2_encryption_level ngtcp2_crypto_level
#define NGTCP2_CONN_INFO_VERSION NGTCP2_CONN_STAT_VERSION
#define NGTCP2_ENCRYPTION_LEVEL_1RTT NGTCP2_CRYPTO_LEVEL_APPLICATION
#define NGTCP2_CCERR_TYPE_TRANSPORT NGTCP2_CONNECTION_CLOSE_ERROR_CODE_TYPE_TRANSPORT
#else
#define NGTCP2_CRYPTO_LIBRARY "libngtcp2_crypto_gnutls.so.8"
#endif

#define NGTCP2_FUNCTIONS(X) \
    X(accept) X(pkt_decode_version_cid) X(strerror) X(path_storage_zero) X(path_eq) X(path_copy) \
    X(settings_default_versioned) X(transport_params_default_versioned) \
    X(conn_client_new_versioned) X(conn_server_new_versioned) X(conn_del) \
    X(conn_set_tls_native_handle) X(conn_set_keep_alive_timeout) X(conn_get_path) \
    X(conn_read_pkt_versioned) X(conn_writev_stream_versioned) X(conn_update_pkt_tx_time) \
    X(conn_get_expiry) X(conn_handle_expiry) X(conn_get_conn_info_versioned) \
    X(conn_open_bidi_stream) X(conn_set_stream_user_data) X(conn_shutdown_stream) \
    X(conn_is_local_stream) X(conn_extend_max_stream_offset) X(conn_extend_max_offset) \
    X(conn_extend_max_streams_bidi) X(conn_get_max_data_left) \
    X(conn_write_connection_close_versioned) X(conn_get_ccerr) X(conn_get_tls_alert) \
    X(ccerr_set_liberr) X(ccerr_set_tls_alert) \
    X(crypto_client_initial_cb) X(crypto_recv_client_initial_cb) X(crypto_recv_crypto_data_cb) \
    X(crypto_encrypt_cb) X(crypto_decrypt_cb) X(crypto_hp_mask_cb) X(crypto_recv_retry_cb) \
    X(crypto_update_key_cb) X(crypto_delete_crypto_aead_ctx_cb) \
    X(crypto_delete_crypto_cipher_ctx_cb) X(crypto_get_path_challenge_data_cb) \
    X(crypto_version_negotiation_cb) X(crypto_generate_retry_token) X(crypto_verify_retry_token) \
    X(crypto_write_retry) X(crypto_gnutls_configure_client_session) \
    X(crypto_gnutls_configure_server_session)

#define GNUTLS_FUNCTIONS(X) \
    X(init) X(deinit) X(strerror) X(priority_set_direct) X(credentials_set) \
    X(certificate_allocate_credentials) X(certificate_free_credentials) \
    X(certificate_set_x509_key_mem) X(certificate_server_set_request) X(certificate_get_peers) \
    X(session_set_ptr) X(session_get_ptr) X(session_set_verify_function) X(alpn_set_protocols)
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declarator
#define NGTCP2_POINTER(name) __typeof__(ngtcp2_##name) *name;
#define GNUTLS_POINTER(name) __typeof__(gnutls_##name) *name;
// NOLINTEND(bugprone-macro-parentheses)

// ngtcp2.accept is ngtcp2_accept, and so on, once libngtcp2_load has succeeded.
extern struct libngtcp2 {
    NGTCP2_FUNCTIONS(NGTCP2_POINTER)
} ngtcp2;

extern struct libgnutls {
    GNUTLS_FUNCTIONS(GNUTLS_POINTER)
} gnutls;

MUST_CHECK bool libngtcp2_load(struct error *error);

// The rest of what differs.
void libngtcp2_reset_stream(ngtcp2_conn *conn, int64_t id, uint64_t code);
ngtcp2_ccerr libngtcp2_peer_error(ngtcp2_conn *conn);
struct view libngtcp2_token_of(const ngtcp2_pkt_hd *header);
// For a server. `retried_id` is what the client first called it, if it has come back from a Retry.
void libngtcp2_adopt_initial(const ngtcp2_pkt_hd *header, const ngtcp2_cid *retried_id,
                             ngtcp2_settings *settings, ngtcp2_transport_params *parameters);
