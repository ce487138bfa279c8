// Two upgraders joined in memory, which takes in Noise, TLS and the certificates.
#include "exchange/p2p/security/upgrader.h"

#include "exchange/p2p/security/certificate.h"
#include "exchange/p2p/security/tls.h"
#include "tests/support/random.h"
#include "tests/support/shell.h"

#include <openssl/ssl.h>
#include <openssl/x509.h>
#include <sys/param.h>

struct end {
    struct identity identity;
    struct upgrader_context context;
    struct upgrader upgrader;
    struct buffer received;
    bool failed;
    struct error error;
};

static struct end ends[2]; // the dialer, the listener
static size_t wire_position, damaged_position;

static void free_ends(void)
{
    for (size_t i = 0; i < 2; i++) {
        upgrader_fini(&ends[i].upgrader);
        upgrader_context_fini(&ends[i].context);
        buffer_fini(&ends[i].received);
        ends[i] = (struct end){ 0 };
    }
}

TestSuite(upgrader, .fini = free_ends, .timeout = 60);

static void restart_upgraders(void)
{
    for (size_t i = 0; i < 2; i++) {
        upgrader_fini(&ends[i].upgrader);
        upgrader_init(&ends[i].upgrader, &ends[i].context, i == 0 ? &ends[1].identity.id : NULL);
        ends[i].received.length = 0;
        ends[i].failed = false;
    }
    wire_position = 0;
    damaged_position = SIZE_MAX;
}

static void make_ends(unsigned security, const uint8_t *swarm_key)
{
    free_ends();
    for (size_t i = 0; i < 2; i++) {
        identity_generate(&ends[i].identity);
        upgrader_context_init(&ends[i].context, &ends[i].identity, security, swarm_key);
    }
    restart_upgraders();
}

static void deliver(struct end *to, struct span wire)
{
    struct view input = upgrader_receive(&to->upgrader, wire), plain;
    do {
        // A read target of changing size, and sometimes none.
        const size_t room = to->received.length % 3 * 40000;
        const struct span read_target = {
            buffer_reserve(&to->received, room + SECURE_SCRATCH_BYTES), room
        };
        to->failed = !upgrader_read(&to->upgrader, &input, read_target, &plain, &to->error);
        if (to->failed)
            return;
        if (plain.data == read_target.data)
            to->received.length += plain.length;
        else
            buffer_append(&to->received, plain);
    } while (plain.length > 0);
    cr_assert_eq(input.length, 0);
}

// Sends one batch, in pieces of `piece_bytes`. Returns whether there was anything in it.
static bool transfer(size_t from, struct view plain, size_t piece_bytes)
{
    struct end *to = &ends[1 - from];
    struct view wire;
    if (ends[from].failed)
        return false;
    upgrader_begin_batch(&ends[from].upgrader, &ends[from].error);
    if (ends[from].upgrader.state == UPGRADER_OPEN)
        upgrader_write(&ends[from].upgrader, plain);
    cr_assert(upgrader_end_batch(&ends[from].upgrader, &wire));
    struct blob *copy = blob_copy(wire);
    if (damaged_position - wire_position < wire.length)
        copy->data[damaged_position - wire_position] ^= 0x10;
    wire_position += wire.length;
    for (size_t at = 0; at < wire.length && !to->failed; at += piece_bytes)
        deliver(to, (struct span){ copy->data + at, MIN(piece_bytes, wire.length - at) });
    blob_release(copy);
    return wire.length > 0;
}

static void shake_hands(size_t piece_bytes)
{
    const struct view nothing = { 0 };
    for (bool moved = true; moved;) {
        moved = transfer(0, nothing, piece_bytes);
        moved |= transfer(1, nothing, piece_bytes);
    }
}

Test(upgrader, opens_and_carries_bytes_however_they_are_cut)
{
    static const uint8_t key[SWARM_KEY_BYTES] = { 9 };
    static const size_t pieces[] = { 1, 2, 3, 1000, 65537, MIB };
    static uint8_t data[140000];
    random_fill(&(struct random){ 1 }, data, sizeof data);
    for (unsigned variant = 0; variant < 4; variant++) {
        make_ends(variant % 2 ? SECURITY_TLS : SECURITY_NOISE, variant / 2 ? key : NULL);
        for (size_t i = 0; i < COUNT_OF(pieces); i++) {
            const struct view plain = view_of(data, pieces[i] < 1000 ? 20000 : sizeof data);
            restart_upgraders();
            shake_hands(pieces[i]);
            for (size_t from = 0; from < 2; from++) {
                cr_assert_eq(ends[from].upgrader.state, UPGRADER_OPEN, "%s",
                             ends[from].error.message);
                cr_assert(peer_id_equal(&ends[from].upgrader.peer, &ends[1 - from].identity.id));
                transfer(from, view_of(plain.data, i + 1), pieces[i]);
                transfer(from, view_of(plain.data + i + 1, plain.length - i - 1), pieces[i]);
                cr_assert(view_equal(buffer_view(&ends[1 - from].received), plain));
            }
        }
    }
}

Test(upgrader, a_presumed_security_is_open_after_one_round_trip)
{
    static const uint8_t key[SWARM_KEY_BYTES] = { 9 };
    for (unsigned variant = 0; variant < 4; variant++) {
        make_ends(variant % 2 ? SECURITY_TLS : SECURITY_NOISE, variant / 2 ? key : NULL);
        cr_assert(upgrader_presume_security(&ends[0].upgrader, &ends[0].error));
        for (size_t flight = 0; flight < 3; flight++)
            transfer(flight % 2, view_of_string("early"), variant < 2 ? 7 : MIB);
        cr_assert(view_equal(buffer_view(&ends[1].received), view_of_string("early")));
    }
}

Test(upgrader, damage_anywhere_never_yields_wrong_bytes_or_a_wrong_peer)
{
    const struct view secret = view_of_string("a short message");
    for (unsigned security = SECURITY_TLS; security <= SECURITY_NOISE; security++) {
        make_ends(security, NULL);
        size_t delivered = 0, tried = 0, total = SIZE_MAX;
        // The first round damages nothing, and measures the exchange.
        for (size_t at = 0; at < total; at += security == SECURITY_TLS ? 13 : 3) {
            restart_upgraders();
            damaged_position = at - 1;
            shake_hands(MIB);
            transfer(0, secret, MIB);
            total = at == 0 ? wire_position : total;
            tried++;
            if (ends[1].received.length == 0)
                continue;
            delivered++;
            cr_assert(view_equal(buffer_view(&ends[1].received), secret));
            cr_assert(peer_id_equal(&ends[1].upgrader.peer, &ends[0].identity.id));
        }
        // TLS ignores a few bytes of its first records' headers.
        cr_assert(delivered >= 1 && delivered <= (security == SECURITY_TLS ? 4U : 1U) &&
                  tried > 100);
    }
}

Test(upgrader, a_peer_cannot_claim_an_identity_whose_secret_it_lacks)
{
    for (unsigned security = SECURITY_TLS; security <= SECURITY_NOISE; security++) {
        for (size_t liar = 0; liar < 2; liar++) {
            make_ends(security, NULL);
            struct identity other;
            identity_generate(&other);
            memcpy(ends[liar].identity.secret_key, other.secret_key, sizeof other.secret_key);
            shake_hands(MIB);
            cr_assert(ends[1 - liar].failed);
            assert_contains(ends[1 - liar].error.message, "signature");
        }
    }
}

Test(upgrader, garbage_in_place_of_a_handshake_is_refused)
{
    for (unsigned security = SECURITY_TLS; security <= SECURITY_NOISE; security++) {
        make_ends(security, NULL);
        for (uint64_t seed = 0; seed < 100; seed++) {
            static uint8_t garbage[140000];
            restart_upgraders();
            transfer(0, view_of(NULL, 0), MIB);
            transfer(1, view_of(NULL, 0), MIB);
            random_fill(&(struct random){ seed }, garbage, sizeof garbage);
            garbage[0] &= seed % 4 < 2 ? 0 : 0xff;
            deliver(&ends[seed % 2], (struct span){ garbage, sizeof garbage });
            cr_assert(ends[seed % 2].failed, "seed %lu", seed);
        }
    }
}

static void expire(X509 *certificate)
{
    X509_gmtime_adj(X509_getm_notAfter(certificate), -60);
}

static void postdate(X509 *certificate)
{
    X509_gmtime_adj(X509_getm_notBefore(certificate), 3600);
}

static void drop_identity(X509 *certificate)
{
    X509_EXTENSION_free(X509_delete_ext(certificate, 0));
}

static void garble_identity(X509 *certificate)
{
    ASN1_OCTET_STRING_set(X509_EXTENSION_get_data(X509_get_ext(certificate, 0)),
                          (const uint8_t *)"\x30\x03\x04\x01x", 5);
}

static void add_critical_extension(X509 *certificate)
{
    X509_EXTENSION *extension = X509_EXTENSION_dup(X509_get_ext(certificate, 0));
    X509_EXTENSION_set_object(extension, OBJ_nid2obj(NID_commonName));
    X509_EXTENSION_set_critical(extension, 1);
    X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
}

static void swap_key(X509 *certificate)
{
    EVP_PKEY *other = EVP_EC_gen("P-256");
    X509_set_pubkey(certificate, other);
    EVP_PKEY_free(other);
}

Test(upgrader, a_flawed_certificate_is_refused)
{
    static const struct {
        void (*spoil)(X509 *certificate);
        const char *reason;
    } cases[] = {
        { expire, "not valid now" },
        { postdate, "not valid now" },
        { drop_identity, "no libp2p identity" },
        { garble_identity, "malformed" },
        { add_critical_extension, "unknown critical extension" },
        { swap_key, "not self-signed" },
    };
    struct identity identity;
    identity_generate(&identity);
    EVP_PKEY *key = EVP_EC_gen("P-256");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        X509 *certificate = certificate_new(&identity, key);
        struct secure secure = { 0 };
        struct error error;
        cr_assert(certificate_authenticate(certificate, &secure, &error), "%s", error.message);
        cases[i].spoil(certificate);
        X509_sign(certificate, key, EVP_sha256());
        cr_assert_not(certificate_authenticate(certificate, &secure, &error));
        assert_contains(error.message, cases[i].reason);
        X509_free(certificate);
    }
    EVP_PKEY_free(key);
}

static bool listener_takes_hello(const char *alpn_offer)
{
    SSL_CTX *settings = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(settings);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_alpn_protos(client, (const uint8_t *)alpn_offer, (unsigned)strlen(alpn_offer));
    SSL_connect(client);
    char *bytes = NULL;
    const long length = BIO_get_mem_data(SSL_get_wbio(client), &bytes);
    struct view hello = view_of(bytes, (size_t)length);

    struct identity identity;
    struct error error;
    struct buffer reply = { 0 };
    identity_generate(&identity);
    struct tls_context *context = tls_context_new(&identity, &error);
    struct secure *listener = tls_new(context, NULL);
    const bool goes_on = listener->methods->handshake(listener, &hello, &reply, &error);
    listener->methods->free(listener);
    tls_context_free(context);
    buffer_fini(&reply);
    SSL_free(client);
    SSL_CTX_free(settings);
    return goes_on;
}

Test(upgrader, tls_refuses_a_client_that_offers_only_other_protocols)
{
    cr_assert(listener_takes_hello("\002h2\006libp2p"));
    cr_assert_not(listener_takes_hello("\002h2"));
}
