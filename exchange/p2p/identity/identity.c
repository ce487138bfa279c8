#include "exchange/p2p/identity/identity.h"

#include "blockstore/ipld/cid.h"
#include "blockstore/ipld/multibase.h"
#include "exchange/p2p/identity/key.pb.h"
#include "runtime/base/file.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/x509.h>
#include <pb_decode.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

enum key_type { KEY_RSA, KEY_ED25519, KEY_SECP256K1, KEY_ECDSA };

enum {
    INLINE_KEY_MAX_BYTES = PEER_ID_MAX_BYTES - 2,
    RSA_MIN_BITS = 2048,
    RSA_MAX_BITS = 8192,
    KEY_HEADER_BYTES = 4,
    KEY_FILE_MAX_BYTES = 4096,
};

// What the protobuf encoding puts before an Ed25519 key. The key file is libp2p's PrivateKey.
static const uint8_t public_header[KEY_HEADER_BYTES] = { 0x08, KEY_ED25519, 0x12,
                                                         crypto_sign_PUBLICKEYBYTES };
static const uint8_t secret_header[KEY_HEADER_BYTES] = { 0x08, KEY_ED25519, 0x12,
                                                         crypto_sign_SECRETKEYBYTES };

bool peer_id_decode(struct view bytes, struct peer_id *id, struct error *error)
{
    const bool is_multihash =
        bytes.length > 2 && bytes.length <= PEER_ID_MAX_BYTES && bytes.data[1] == bytes.length - 2;
    if (!is_multihash || (bytes.data[0] != HASH_IDENTITY &&
                          (bytes.data[0] != HASH_SHA2_256 || bytes.data[1] != SHA2_256_BYTES)))
        return FAIL(error, STATUS_INVALID, "malformed peer id");
    *id = (struct peer_id){ .length = (uint8_t)bytes.length };
    memcpy(id->bytes, bytes.data, bytes.length);
    return true;
}

bool peer_id_parse(struct view text, struct peer_id *id, struct error *error)
{
    text = text_trim(text);
    bool parsed = false;
    if (view_starts_with(text, view_of_string("Qm")) ||
        view_starts_with(text, view_of_string("1"))) {
        struct buffer bytes = { 0 };
        parsed =
            base_decode(BASE_58, text, &bytes) && peer_id_decode(buffer_view(&bytes), id, error);
        buffer_fini(&bytes);
    } else {
        struct cid cid;
        parsed = cid_parse(text, &cid, error) && cid.codec == CODEC_LIBP2P_KEY &&
                 peer_id_decode(cid_multihash(&cid), id, error);
    }
    return parsed || FAIL(error, STATUS_USAGE, "\"%.*s\" is not a peer id", VIEW_PRINTF(text));
}

struct peer_id_text peer_id_format(const struct peer_id *id)
{
    struct buffer text = { 0 };
    base_encode(BASE_58, peer_id_bytes(id), &text);
    struct peer_id_text result;
    snprintf(result.text, sizeof result.text, "%s", buffer_string(&text));
    buffer_fini(&text);
    return result;
}

struct view peer_id_bytes(const struct peer_id *id)
{
    return view_of(id->bytes, id->length);
}

bool peer_id_equal(const struct peer_id *a, const struct peer_id *b)
{
    return view_equal(peer_id_bytes(a), peer_id_bytes(b));
}

struct peer_id peer_id_of_key(struct view public_key)
{
    uint8_t hash[HASH_MAX_DIGEST_BYTES];
    const bool is_inline = public_key.length <= INLINE_KEY_MAX_BYTES;
    if (!is_inline)
        hash_compute(HASH_SHA2_256, public_key, hash);
    const struct view digest = is_inline ? public_key : view_of(hash, SHA2_256_BYTES);
    struct peer_id id = {
        .length = (uint8_t)(2 + digest.length),
        .bytes = { is_inline ? HASH_IDENTITY : HASH_SHA2_256, (uint8_t)digest.length },
    };
    if (digest.length > 0)
        memcpy(id.bytes + 2, digest.data, digest.length);
    return id;
}

static EVP_PKEY *secp256k1_key(KeyMessage *message)
{
    char curve[] = "secp256k1";
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, message->data.bytes,
                                          message->data.size),
        OSSL_PARAM_construct_end(),
    };
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    if (context != NULL && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    return key;
}

// NULL unless the DER is wholly a key of the type that the message claims.
static EVP_PKEY *der_key(const KeyMessage *message)
{
    const uint8_t *at = message->data.bytes;
    EVP_PKEY *key = d2i_PUBKEY(NULL, &at, message->data.size);
    if (key != NULL && at == message->data.bytes + message->data.size &&
        EVP_PKEY_get_base_id(key) == (message->type == KEY_RSA ? EVP_PKEY_RSA : EVP_PKEY_EC))
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

static bool refuse_signature(struct error *error)
{
    return FAIL(error, STATUS_INVALID, "bad signature");
}

// Decoding lets the point at infinity through, under which anyone can sign.
static bool is_proper_point(EVP_PKEY *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    const bool is_proper = context != NULL && EVP_PKEY_public_check_quick(context) == 1;
    EVP_PKEY_CTX_free(context);
    return is_proper;
}

static bool openssl_verify(EVP_PKEY *key, struct view message, struct view signature,
                           struct error *error)
{
    if (key == NULL || (EVP_PKEY_get_base_id(key) == EVP_PKEY_EC && !is_proper_point(key)))
        return FAIL(error, STATUS_INVALID, "malformed public key");
    const int bits = EVP_PKEY_get_bits(key);
    if (EVP_PKEY_get_base_id(key) == EVP_PKEY_RSA && (bits < RSA_MIN_BITS || bits > RSA_MAX_BITS))
        return FAIL(error, STATUS_INVALID, "an RSA key of %d bits; it must have %d to %d", bits,
                    RSA_MIN_BITS, RSA_MAX_BITS);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const bool verified =
        context != NULL && EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestVerify(context, signature.data, signature.length, message.data, message.length) ==
            1;
    EVP_MD_CTX_free(context);
    return verified || refuse_signature(error);
}

bool public_key_verify(struct view public_key, struct view message, struct view signature,
                       struct error *error)
{
    KeyMessage decoded = KeyMessage_init_zero;
    pb_istream_t input = pb_istream_from_buffer(public_key.data, public_key.length);
    if (!pb_decode(&input, KeyMessage_fields, &decoded) ||
        (decoded.type == KEY_ED25519 && decoded.data.size != crypto_sign_PUBLICKEYBYTES))
        return FAIL(error, STATUS_INVALID, "malformed public key");
    if (decoded.type > KEY_ECDSA)
        return FAIL(error, STATUS_INVALID, "a public key of unknown type %u", decoded.type);
    if (decoded.type == KEY_ED25519)
        return (signature.length == crypto_sign_BYTES &&
                crypto_sign_verify_detached(signature.data, message.data, message.length,
                                            decoded.data.bytes) == 0) ||
               refuse_signature(error);

    // We may be inside a TLS callback, and what is left in OpenSSL's queue would be blamed on it.
    ERR_set_mark();
    EVP_PKEY *key = decoded.type == KEY_SECP256K1 ? secp256k1_key(&decoded) : der_key(&decoded);
    const bool verified = openssl_verify(key, message, signature, error);
    EVP_PKEY_free(key);
    ERR_pop_to_mark();
    return verified;
}

static void identity_from_seed(struct identity *identity, const uint8_t *seed)
{
    memcpy(identity->public_key, public_header, KEY_HEADER_BYTES);
    crypto_sign_seed_keypair(identity->public_key + KEY_HEADER_BYTES, identity->secret_key, seed);
    identity->id = peer_id_of_key(view_of(identity->public_key, sizeof identity->public_key));
}

void identity_generate(struct identity *identity)
{
    uint8_t seed[crypto_sign_SEEDBYTES];
    randombytes_buf(seed, sizeof seed);
    identity_from_seed(identity, seed);
    sodium_memzero(seed, sizeof seed);
}

void identity_encode(const struct identity *identity, uint8_t out[static IDENTITY_FILE_BYTES])
{
    memcpy(out, secret_header, KEY_HEADER_BYTES);
    memcpy(out + KEY_HEADER_BYTES, identity->secret_key, crypto_sign_SECRETKEYBYTES);
}

bool identity_save(const char *path, const struct identity *identity, struct error *error)
{
    uint8_t contents[IDENTITY_FILE_BYTES];
    identity_encode(identity, contents);
    const bool written = file_replace(path, view_of(contents, sizeof contents));
    sodium_memzero(contents, sizeof contents);
    return written || FAIL_ERRNO(error, STATUS_STORAGE, "write the key file %s", path);
}

// The secret key is a seed and then its public key, so damage to either half shows.
bool identity_decode(struct view contents, struct identity *identity)
{
    if (contents.length != IDENTITY_FILE_BYTES ||
        !view_starts_with(contents, view_of(secret_header, KEY_HEADER_BYTES)))
        return false;
    const uint8_t *secret_key = contents.data + KEY_HEADER_BYTES;
    identity_from_seed(identity, secret_key);
    return sodium_memcmp(identity->secret_key, secret_key, crypto_sign_SECRETKEYBYTES) == 0;
}

bool identity_load(const char *path, struct identity *identity, struct error *error)
{
    struct buffer contents = { 0 };
    bool loaded = false;
    if (file_load(path, KEY_FILE_MAX_BYTES, &contents)) {
        loaded =
            identity_decode(buffer_view(&contents), identity) ||
            FAIL(error, STATUS_STORAGE,
                 "the key file %s is damaged; restore it, or remove it to get a new peer id", path);
    } else if (errno == ENOENT) {
        identity_generate(identity);
        loaded = identity_save(path, identity, error);
    } else {
        error_set_errno(error, STATUS_STORAGE, "read the key file %s", path);
    }
    if (contents.length > 0)
        sodium_memzero(contents.data, contents.length);
    buffer_fini(&contents);
    return loaded;
}

void identity_sign(const struct identity *identity, struct view message,
                   uint8_t signature[static ED25519_SIGNATURE_BYTES])
{
    crypto_sign_detached(signature, NULL, message.data, message.length, identity->secret_key);
}

void identity_wipe(struct identity *identity)
{
    sodium_memzero(identity, sizeof *identity);
}
