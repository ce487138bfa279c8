#include "exchange/p2p/transport/quic/libngtcp2.h"

#include <dlfcn.h>

#define QUOTE(name) #name
#define QUOTE_RENAMED(name) QUOTE(name)
#define NGTCP2_FIND(name) &&(ngtcp2.name = dlsym(library, QUOTE_RENAMED(ngtcp2_##name))) != NULL
#define GNUTLS_FIND(name) &&(gnutls.name = dlsym(library, "gnutls_" #name)) != NULL

struct libngtcp2 ngtcp2;
struct libgnutls gnutls;

bool libngtcp2_load(struct error *error)
{
    static bool loaded;
    if (loaded)
        return true;
    void *library = dlopen(NGTCP2_CRYPTO_LIBRARY, RTLD_LAZY | RTLD_LOCAL); // brings the other two
    loaded = library != NULL NGTCP2_FUNCTIONS(NGTCP2_FIND) GNUTLS_FUNCTIONS(GNUTLS_FIND);
    return loaded || FAIL(error, STATUS_FAILED, "QUIC needs ngtcp2: %s", dlerror());
}

void libngtcp2_reset_stream(ngtcp2_conn *conn, int64_t id, uint64_t code)
{
#if NGTCP2_VERSION_NUM < 0x010000
    ngtcp2.conn_shutdown_stream(conn, id, code);
#else
    ngtcp2.conn_shutdown_stream(conn, 0, id, code);
#endif
}

ngtcp2_ccerr libngtcp2_peer_error(ngtcp2_conn *conn)
{
#if NGTCP2_VERSION_NUM < 0x010000
    ngtcp2_ccerr error;
    ngtcp2.conn_get_ccerr(conn, &error);
    return error;
#else
    return *ngtcp2.conn_get_ccerr(conn);
#endif
}

struct view libngtcp2_token_of(const ngtcp2_pkt_hd *header)
{
#if NGTCP2_VERSION_NUM < 0x010000
    return view_of(header->token.base, header->token.len);
#else
    return view_of(header->token, header->tokenlen);
#endif
}

void libngtcp2_adopt_initial(const ngtcp2_pkt_hd *header, const ngtcp2_cid *retried_id,
                             ngtcp2_settings *settings, ngtcp2_transport_params *parameters)
{
    parameters->original_dcid = retried_id != NULL ? *retried_id : header->dcid;
    if (retried_id != NULL) {
        parameters->retry_scid = header->dcid;
        parameters->retry_scid_present = true;
        settings->token = header->token;
    }
#if NGTCP2_VERSION_NUM >= 0x010000
    parameters->original_dcid_present = true;
    settings->tokenlen = retried_id != NULL ? header->tokenlen : 0;
    settings->token_type = retried_id != NULL ? NGTCP2_TOKEN_TYPE_RETRY : NGTCP2_TOKEN_TYPE_UNKNOWN;
#endif
}
