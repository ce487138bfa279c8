// Our side of TLS against a bare OpenSSL peer that sends what the input says: data in records of
// any size, key updates, tickets, a goodbye. The input also cuts the wire into reads, and may
// damage it.
#include "exchange/p2p/security/tls.h"

#include "exchange/p2p/security/certificate.h"
#include "tests/fuzz/fuzz.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

// Each step is two bytes: what and how much.
enum step {
    STEP_DELIVER,
    STEP_PEER_WRITES,
    STEP_WE_WRITE,
    STEP_SET_LANDING,
    STEP_SET_PADDING,
    STEP_UPDATE_KEYS,
    STEP_SEND_TICKET,
    STEP_SAY_GOODBYE,
    STEP_FLIP,
    STEP_FORGE,
    STEP_KINDS,
};

enum {
    WE_DIAL = 1,
    OFFERS_YAMUX = 2,
    DIALS_ANOTHER = 4,
    SHOWS_NO_CERTIFICATE = 8,
    SHOWS_CHAIN = 16
};
enum { MAX_STEPS = 64, UNIT_BYTES = 100, FLIGHTS = 4 };

struct talk {
    struct secure *ours;
    SSL *peer;
    struct buffer wire; // from the peer, and not yet delivered
    size_t read_target_bytes;
    uint64_t peer_wrote, we_read, we_wrote, peer_read;
    bool may_fail, has_failed;
};

static const uint8_t yamux_offer[] = "\x0c" YAMUX_PROTOCOL;

static int accept_anyone(int is_valid, X509_STORE_CTX *store)
{
    (void)is_valid, (void)store;
    return 1;
}

static int select_yamux(SSL *ssl, const uint8_t **chosen, uint8_t *length, const uint8_t *offer,
                        unsigned offer_length, void *unused)
{
    (void)offer, (void)offer_length, (void)unused;
    *chosen = yamux_offer + 1;
    *length = yamux_offer[0];
    return SSL_get_app_data(ssl) != NULL ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static SSL *peer_new(uint8_t flags)
{
    static SSL_CTX *context;
    static EVP_PKEY *key;
    static X509 *certificate;
    if (context == NULL) {
        context = memory_require(SSL_CTX_new(TLS_method()));
        key = memory_require(EVP_EC_gen("P-256"));
        certificate = memory_require(certificate_new(example_identity(1), key));
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, accept_anyone);
        SSL_CTX_set_alpn_select_cb(context, select_yamux, NULL);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_session_id_context(context, yamux_offer, 1);
        SSL_CTX_set_num_tickets(context, 0);
    }
    SSL *ssl = memory_require(SSL_new(context));
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (!(flags & SHOWS_NO_CERTIFICATE))
        REQUIRE(SSL_use_cert_and_key(ssl, certificate, key, NULL, 1));
    if (flags & SHOWS_CHAIN)
        SSL_add1_chain_cert(ssl, certificate);
    if (flags & OFFERS_YAMUX) {
        SSL_set_app_data(ssl, yamux_offer);
        SSL_set_alpn_protos(ssl, yamux_offer, sizeof yamux_offer - 1);
    }
    (flags & WE_DIAL ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
    return ssl;
}

// Both streams of plain bytes follow this pattern.
static uint8_t byte_at(uint64_t offset)
{
    return (uint8_t)(offset % 251);
}

static void check_plain(struct view plain, uint64_t *read, uint64_t written)
{
    REQUIRE(*read + plain.length <= written);
    for (size_t i = 0; i < plain.length; i++)
        REQUIRE(plain.data[i] == byte_at((*read)++));
}

static struct blob *plain_from(uint64_t offset, size_t length)
{
    struct blob *plain = blob_new(length);
    for (size_t i = 0; i < length; i++)
        plain->data[i] = byte_at(offset + i);
    return plain;
}

// The peer reads what we sent, and all that it has to say goes on the wire.
static void run_peer(struct talk *talk, struct buffer *sent)
{
    uint8_t bytes[4 * KIB];
    size_t length = 0;
    BIO_write(SSL_get_rbio(talk->peer), sent->data, (int)sent->length);
    buffer_fini(sent);
    while (SSL_read_ex(talk->peer, bytes, sizeof bytes, &length))
        check_plain(view_of(bytes, length), &talk->peer_read, talk->we_wrote);
    while (BIO_read_ex(SSL_get_wbio(talk->peer), bytes, sizeof bytes, &length))
        buffer_append(&talk->wire, view_of(bytes, length));
    ERR_clear_error();
}

static void deliver(struct talk *talk, size_t max_bytes, struct buffer *sent)
{
    static uint8_t scratch[SECURE_SCRATCH_BYTES];
    struct secure *ours = talk->ours;
    struct view wire = buffer_view(&talk->wire);
    struct blob *read = blob_copy(take_up_to(&wire, max_bytes));
    struct blob *read_target = blob_new(talk->read_target_bytes);
    struct view input = blob_view(read), plain;
    struct error error = { 0 };
    buffer_drop_front(&talk->wire, read->length);
    bool ok = ours->established || ours->methods->handshake(ours, &input, sent, &error);
    for (bool has_more = ok && ours->established; has_more; has_more = ok && plain.length > 0) {
        ok = ours->methods->open(ours, &input,
                                 (struct span){ read_target->data, read_target->length }, scratch,
                                 &plain, sent, &error);
        if (ok)
            check_plain(plain, &talk->we_read, talk->peer_wrote);
    }
    REQUIRE(ok ? input.length == 0 : talk->may_fail && error.message[0] != '\0');
    REQUIRE(ERR_peek_error() == 0); // or a failure went unnoticed
    talk->has_failed = !ok;
    blob_release(read_target);
    blob_release(read);
}

static void converse(struct talk *talk, enum step step, size_t amount, struct buffer *sent)
{
    struct error error;
    if (step == STEP_PEER_WRITES && SSL_is_init_finished(talk->peer)) {
        struct blob *plain = plain_from(talk->peer_wrote, amount);
        if (SSL_write(talk->peer, plain->data, (int)amount) > 0)
            talk->peer_wrote += amount;
        blob_release(plain);
    } else if (step == STEP_WE_WRITE && talk->ours->established && amount > 0) {
        struct blob *plain = plain_from(talk->we_wrote, amount);
        talk->has_failed = !talk->ours->methods->seal(talk->ours, blob_view(plain), sent, &error);
        REQUIRE(!talk->has_failed || talk->may_fail);
        talk->we_wrote += amount;
        blob_release(plain);
    } else if (step == STEP_UPDATE_KEYS) {
        SSL_key_update(talk->peer,
                       amount % 2 ? SSL_KEY_UPDATE_REQUESTED : SSL_KEY_UPDATE_NOT_REQUESTED);
    } else if (step == STEP_SEND_TICKET && SSL_is_init_finished(talk->peer)) {
        SSL_new_session_ticket(talk->peer);
    } else if (step == STEP_SAY_GOODBYE) {
        SSL_shutdown(talk->peer);
        talk->may_fail = true;
    }
}

static void take_step(struct talk *talk, struct view *input)
{
    const enum step step = take_byte(input) % STEP_KINDS;
    const uint8_t byte = take_byte(input);
    const size_t amount = byte % 2 ? byte : (size_t)byte * UNIT_BYTES;
    struct buffer sent = { 0 };
    if (step == STEP_DELIVER) {
        deliver(talk, amount, &sent);
    } else if (step == STEP_SET_LANDING) {
        talk->read_target_bytes = amount;
    } else if (step == STEP_SET_PADDING) {
        SSL_set_block_padding(talk->peer, amount);
    } else if (step == STEP_FLIP && talk->wire.length > 0) {
        talk->wire.data[amount % talk->wire.length] ^= take_byte(input);
        talk->may_fail = true;
    } else if (step == STEP_FORGE) {
        buffer_append(&talk->wire, take_up_to(input, byte));
        talk->may_fail = true;
    } else {
        converse(talk, step, amount, &sent);
    }
    run_peer(talk, &sent);
}

// Flags, then steps.
static bool run_tls(struct view input)
{
    static struct tls_context *context;
    struct error error;
    if (context == NULL)
        context = memory_require(tls_context_new(example_identity(0), &error));
    const uint8_t flags = take_byte(&input);
    const struct peer_id *dialled =
        flags & WE_DIAL ? &example_identity(flags & DIALS_ANOTHER ? 2 : 1)->id : NULL;
    const bool is_impostor = (flags & (SHOWS_NO_CERTIFICATE | SHOWS_CHAIN)) ||
                             ((flags & WE_DIAL) && (flags & DIALS_ANOTHER));
    struct talk talk = { tls_new(context, dialled), peer_new(flags), .may_fail = is_impostor };
    for (unsigned i = 0; i < MAX_STEPS && input.length > 0 && !talk.has_failed; i++)
        take_step(&talk, &input);
    for (unsigned i = 0; i < FLIGHTS && !talk.has_failed; i++) {
        struct buffer sent = { 0 };
        deliver(&talk, SIZE_MAX, &sent);
        run_peer(&talk, &sent);
    }

    const struct secure *ours = talk.ours;
    if (ours->established) {
        REQUIRE(!is_impostor && peer_id_equal(&ours->peer, &example_identity(1)->id));
        REQUIRE(ours->yamux_agreed == ((flags & OFFERS_YAMUX) != 0));
    }
    REQUIRE(talk.may_fail || (ours->established && talk.we_read == talk.peer_wrote &&
                              talk.peer_read == talk.we_wrote));
    const bool valid = talk.we_read > 0;
    ours->methods->free(talk.ours);
    SSL_free(talk.peer);
    buffer_fini(&talk.wire);
    return valid;
}

static void seed_tls(struct seeds *seeds)
{
    static const uint8_t honest[][2] = {
        { STEP_DELIVER, 0 },     { STEP_DELIVER, 7 },       { STEP_DELIVER, 254 },
        { STEP_DELIVER, 254 },   { STEP_PEER_WRITES, 200 }, { STEP_UPDATE_KEYS, 1 },
        { STEP_SEND_TICKET, 0 }, { STEP_DELIVER, 8 },       { STEP_SET_LANDING, 30 },
        { STEP_PEER_WRITES, 3 }, { STEP_DELIVER, 254 },     { STEP_WE_WRITE, 180 },
    };
    for (unsigned flags = WE_DIAL; flags <= OFFERS_YAMUX; flags++) {
        buffer_append_byte(&seeds->draft, (uint8_t)flags);
        buffer_append(&seeds->draft, view_of(honest, sizeof honest));
        seeds_add_draft(seeds);
    }
}

const struct fuzz_target tls_target = { "tls", run_tls, seed_tls };
