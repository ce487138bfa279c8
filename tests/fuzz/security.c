// Noise, and the identity in a TLS certificate. Random bytes never pass a signature or a tag, so
// here an honest peer encrypts or signs whatever the input tells it to.
#include "exchange/p2p/security/certificate.h"
#include "exchange/p2p/security/noise.h"
#include "exchange/p2p/security/noise.pb.h"
#include "tests/fuzz/fuzz.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <string.h>

enum { KEY_BYTES = 32, TAG_BYTES = 16, LENGTH_BYTES = 2 };

// The other side of a handshake, with one key pair as both its ephemeral and its static one.
struct party {
    uint8_t secret[KEY_BYTES], public[KEY_BYTES];
    uint8_t hash[KEY_BYTES], chaining_key[KEY_BYTES], key[KEY_BYTES];
    uint8_t nonce[crypto_aead_chacha20poly1305_IETF_NPUBBYTES];
};

static void mix_hash(struct party *party, struct view bytes)
{
    struct buffer both = { 0 };
    buffer_append(&both, view_of(party->hash, KEY_BYTES));
    buffer_append(&both, bytes);
    crypto_hash_sha256(party->hash, both.data, both.length);
    buffer_fini(&both);
}

static struct party party_new(void)
{
    struct party party = { .secret = { 1, 2, 3 } };
    crypto_scalarmult_base(party.public, party.secret);
    memcpy(party.hash, "Noise_XX_25519_ChaChaPoly_SHA256", KEY_BYTES);
    memcpy(party.chaining_key, party.hash, KEY_BYTES);
    mix_hash(&party, LITERAL(""));
    return party;
}

static void mix_key(struct party *party, const uint8_t *input, size_t length)
{
    uint8_t key[KEY_BYTES], block[KEY_BYTES + 1] = { [KEY_BYTES] = 2 };
    crypto_auth_hmacsha256(key, input, length, party->chaining_key);
    crypto_auth_hmacsha256(block, (const uint8_t[]){ 1 }, 1, key);
    crypto_auth_hmacsha256(party->key, block, sizeof block, key);
    memcpy(party->chaining_key, block, KEY_BYTES);
    memset(party->nonce, 0, sizeof party->nonce);
}

static void mix_secret(struct party *party, const uint8_t *theirs)
{
    uint8_t shared[KEY_BYTES];
    REQUIRE(crypto_scalarmult(shared, party->secret, theirs) == 0);
    mix_key(party, shared, sizeof shared);
}

static void seal(struct party *party, bool in_handshake, struct view plain, struct buffer *out)
{
    uint8_t *sealed = buffer_reserve(out, plain.length + TAG_BYTES);
    crypto_aead_chacha20poly1305_ietf_encrypt(sealed, NULL, plain.data, plain.length, party->hash,
                                              in_handshake ? KEY_BYTES : 0, NULL, party->nonce,
                                              party->key);
    out->length += plain.length + TAG_BYTES;
    party->nonce[4]++;
    mix_hash(party, view_of(sealed, plain.length + TAG_BYTES));
}

static void send_ephemeral(struct party *party, struct buffer *out)
{
    buffer_append(out, view_of(party->public, KEY_BYTES));
    mix_hash(party, view_of(party->public, KEY_BYTES));
}

static void send_identity(struct party *party, const uint8_t *ephemeral, struct view payload,
                          struct buffer *out)
{
    seal(party, true, view_of(party->public, KEY_BYTES), out);
    mix_secret(party, ephemeral);
    seal(party, true, payload, out);
}

static void read_identity(struct party *party, struct view message)
{
    const struct view sealed = take_up_to(&message, KEY_BYTES + TAG_BYTES);
    uint8_t lasting[KEY_BYTES];
    REQUIRE(crypto_aead_chacha20poly1305_ietf_decrypt(lasting, NULL, NULL, sealed.data,
                                                      sealed.length, party->hash, KEY_BYTES,
                                                      party->nonce, party->key) == 0);
    mix_hash(party, sealed);
    mix_secret(party, lasting);
    mix_hash(party, message);
    party->nonce[4]++;
}

// Gives it `input`, and returns its next message, which lies in `storage`. Empty if it refuses.
static struct view exchange(struct secure *secure, struct buffer *input, struct buffer *storage)
{
    struct view rest = buffer_view(input);
    struct error error;
    if (!secure->methods->handshake(secure, &rest, storage, &error))
        return LITERAL("");
    REQUIRE(rest.length == 0 && storage->length > LENGTH_BYTES);
    input->length = 0;
    return view_of(storage->data + LENGTH_BYTES, storage->length - LENGTH_BYTES);
}

// Says hello to the listener, and appends the third message to `out`.
static void dial(struct party *party, struct secure *listener, struct view payload,
                 struct buffer *out)
{
    struct buffer storage = { 0 };
    buffer_append_big_endian(out, LENGTH_BYTES, KEY_BYTES);
    send_ephemeral(party, out);
    mix_hash(party, LITERAL(""));
    struct view reply = exchange(listener, out, &storage);
    const struct view ephemeral = take_up_to(&reply, KEY_BYTES);
    mix_hash(party, ephemeral);
    mix_secret(party, ephemeral.data);
    read_identity(party, reply);

    buffer_append_big_endian(out, LENGTH_BYTES, KEY_BYTES + payload.length + 2 * TAG_BYTES);
    send_identity(party, ephemeral.data, payload, out);
    mix_key(party, party->hash, 0);
    memcpy(party->key, party->chaining_key, KEY_BYTES);
    buffer_fini(&storage);
}

// Takes the dialer through the whole handshake. False if it refuses the payload.
static bool answer(struct party *party, struct secure *dialer, struct view payload)
{
    struct buffer second = { 0 }, storage[2] = { 0 };
    const struct view ephemeral = exchange(dialer, &second, &storage[0]);
    mix_hash(party, ephemeral);
    mix_hash(party, LITERAL(""));
    buffer_append_big_endian(&second, LENGTH_BYTES, 2 * KEY_BYTES + payload.length + 2 * TAG_BYTES);
    send_ephemeral(party, &second);
    mix_secret(party, ephemeral.data);
    send_identity(party, ephemeral.data, payload, &second);

    // It tells who it is only to the peer that it dialled.
    const struct view third = exchange(dialer, &second, &storage[1]);
    REQUIRE(dialer->established ? third.length > 0 : storage[1].length == 0);
    if (dialer->established) {
        read_identity(party, third);
        mix_key(party, party->hash, 0);
    }
    buffer_fini(&second);
    buffer_fini(&storage[0]);
    buffer_fini(&storage[1]);
    return dialer->established;
}

static bool receive(struct secure *secure, struct view wire, size_t piece_bytes, struct buffer *out)
{
    static uint8_t scratch[SECURE_SCRATCH_BYTES];
    struct blob *read_target = blob_new(piece_bytes);
    struct buffer replies = { 0 };
    struct error error;
    bool ok = true;
    while (ok && wire.length > 0) {
        struct view piece = take_up_to(&wire, piece_bytes), plain = { 0 };
        ok = secure->established || secure->methods->handshake(secure, &piece, &replies, &error);
        while (ok && piece.length > 0) {
            REQUIRE(secure->established);
            ok = secure->methods->open(secure, &piece,
                                       (struct span){ read_target->data, piece_bytes }, scratch,
                                       &plain, &replies, &error);
            buffer_append(out, plain);
        }
    }
    buffer_fini(&replies);
    blob_release(read_target);
    return ok;
}

enum role { LISTENS, DIALS, DIALS_ANOTHER, ROLES };

// Our role and the size of the pieces, then parts: a payload, records, and last bytes that are sent
// as they are.
static bool run_noise(struct view input)
{
    const enum role role = take_byte(&input) % ROLES;
    const size_t piece_bytes = 1U + take_byte(&input);
    const struct peer_id *dialled =
        role == LISTENS ? NULL : &example_identity(role == DIALS ? 0 : 2)->id;
    struct parts parts = parts_of(input);
    const struct view raw = parts_at(&parts, parts.count - 1);
    struct buffer wire = { 0 }, sent = { 0 }, received = { 0 };
    struct party party = party_new();
    struct secure *secure = noise_new(example_identity(1), dialled);
    if (role == LISTENS)
        dial(&party, secure, parts_at(&parts, 0), &wire);
    const bool goes_on = role == LISTENS || answer(&party, secure, parts_at(&parts, 0));
    for (size_t i = 1; i + 1 < parts.count; i++) {
        buffer_append_big_endian(&wire, LENGTH_BYTES, parts_at(&parts, i).length + TAG_BYTES);
        seal(&party, false, parts_at(&parts, i), &wire);
        buffer_append(&sent, parts_at(&parts, i));
    }
    buffer_append(&wire, raw);
    if (goes_on)
        receive(secure, buffer_view(&wire), piece_bytes, &received);
    const bool valid = secure->established;
    REQUIRE(!valid || role != DIALS_ANOTHER);
    REQUIRE(valid ? view_equal(buffer_view(&sent), buffer_view(&received)) : received.length == 0);
    secure->methods->free(secure);

    // By themselves, those bytes convince neither side.
    secure = noise_new(example_identity(1), dialled);
    receive(secure, raw, piece_bytes, &received);
    REQUIRE(!secure->established);
    secure->methods->free(secure);
    buffer_fini(&wire);
    buffer_fini(&sent);
    buffer_fini(&received);
    parts_fini(&parts);
    return valid;
}

static void seed_noise(struct seeds *seeds)
{
    const struct identity *identity = example_identity(0);
    const struct party party = party_new();
    uint8_t signature[ED25519_SIGNATURE_BYTES];
    secure_vouch(identity, "noise-libp2p-static-key:", view_of(party.public, KEY_BYTES), signature);
    for (enum role role = LISTENS; role <= DIALS; role++) {
        buffer_append_big_endian(&seeds->draft, 2, role * 256U + 20);
        append_field(&seeds->draft, noise_payload_identity_key_tag,
                     view_of(identity->public_key, sizeof identity->public_key));
        append_field(&seeds->draft, noise_payload_identity_sig_tag,
                     view_of(signature, sizeof signature));
        append_field(&seeds->draft, noise_payload_extensions_tag,
                     LITERAL("\x12\x0c" YAMUX_PROTOCOL));
        buffer_printf(&seeds->draft, PART_SEPARATOR "record" PART_SEPARATOR PART_SEPARATOR);
        buffer_append_big_endian(&seeds->draft, LENGTH_BYTES, 2 * KEY_BYTES);
        buffer_append(&seeds->draft, view_of(signature, sizeof signature));
        seeds_add_draft(seeds);
    }
}

const struct fuzz_target noise_target = { "noise", run_noise, seed_noise };

// The same in every run, so that a seed's signature stays good.
static EVP_PKEY *certificate_key(void)
{
    // SEC 1: the secret 1 on the curve P-256.
    static const uint8_t der[] = "\x30\x12\x02\x01\x01\x04\x01\x01"
                                 "\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
    static EVP_PKEY *key;
    const uint8_t *at = der;
    if (key == NULL)
        key = memory_require(d2i_PrivateKey(EVP_PKEY_EC, NULL, &at, sizeof der - 1));
    return key;
}

// The value of the extension.
static bool run_certificate(struct view input)
{
    EVP_PKEY *key = certificate_key();
    X509 *certificate = memory_require(certificate_new(example_identity(0), key));
    X509_EXTENSION *extension = X509_get_ext(certificate, 0);
    REQUIRE(ASN1_STRING_set(X509_EXTENSION_get_data(extension), input.data, (int)input.length));
    REQUIRE(X509_sign(certificate, key, EVP_sha256()) > 0);

    struct secure secure;
    struct error error;
    secure_init(&secure, NULL, NULL);
    const bool valid = certificate_authenticate(certificate, &secure, &error);
    REQUIRE(valid == (secure.peer.length > 0) && (valid || error.status == STATUS_INVALID));
    secure_init(&secure, NULL, &example_identity(1)->id);
    REQUIRE(!valid || !certificate_authenticate(certificate, &secure, &error));
    ERR_clear_error();
    X509_free(certificate);
    return valid;
}

static void seed_certificate(struct seeds *seeds)
{
    EVP_PKEY *key = certificate_key();
    X509 *certificate = memory_require(certificate_new(example_identity(0), key));
    const ASN1_STRING *value = X509_EXTENSION_get_data(X509_get_ext(certificate, 0));
    seeds->add(seeds, view_of(ASN1_STRING_get0_data(value), (size_t)ASN1_STRING_length(value)));
    X509_free(certificate);
}

const struct fuzz_target certificate_target = { "certificate", run_certificate, seed_certificate };
