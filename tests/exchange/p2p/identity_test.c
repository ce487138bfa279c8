#include "blockstore/ipld/multibase.h"
#include "exchange/p2p/identity/identity.h"
#include "runtime/base/memory.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

TestSuite(identity, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 60);

enum { TYPE_RSA, TYPE_ED25519, TYPE_SECP256K1, TYPE_ECDSA };

static void assert_id(struct peer_id id, const char *expected)
{
    const struct peer_id_text text = peer_id_format(&id);
    cr_assert_str_eq(text.text, expected);
}

// The key and the CID are from the libp2p peer id specification.
Test(identity, peer_ids_match_the_specification)
{
    struct buffer key = { 0 };
    cr_assert(multibase_decode(
        view_of_string("f080112201ed1e8fae2c4a144b8be8fd4b47bf3d3b34b871c3cacf6010f0e42d474fce27e"),
        &key));
    assert_id(peer_id_of_key(buffer_view(&key)),
              "12D3KooWBtg3aaRMjxwedh83aGiUkwSxDwUZkzuJcfaqUmo7R3pq");
    buffer_fini(&key);

    struct peer_id id;
    struct error error;
    const char *cid = "bafzbeie5745rpv2m6tjyuugywy4d5ewrqgqqhfnf445he3omzpjbx5xqxe";
    cr_assert(peer_id_parse(view_of_string(cid), &id, &error));
    assert_id(id, "QmYyQSo1c1Ym7orWxLYvCrM2EmxFTANf8wXmmE7DWjhx5N");

    const char *bad[] = { "", "1", "12D3KooWBtg3aaRMjxwedh83aGiUkwSxDwUZkzuJcfaqUmo7R3p",
                          "bafybeie5745rpv2m6tjyuugywy4d5ewrqgqqhfnf445he3omzpjbx5xqxe" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        cr_assert_not(peer_id_parse(view_of_string(bad[i]), &id, &error), "%s", bad[i]);
        assert_contains(error.message, "is not a peer id");
    }
}

// "" if the signature is accepted.
static const char *verdict(uint8_t type, struct view key, const char *message,
                           struct view signature)
{
    struct buffer encoded = { 0 };
    buffer_append(&encoded, view_of((uint8_t[]){ 0x08, type, 0x12 }, 3));
    buffer_append_prefixed(&encoded, key);
    struct error error;
    const bool verified =
        public_key_verify(buffer_view(&encoded), view_of_string(message), signature, &error);
    buffer_fini(&encoded);
    cr_assert_eq(ERR_peek_error(), 0);
    return sandbox_printf("%s", verified ? "" : error.message);
}

static void check_key(uint8_t type, struct view key, struct view signature, const char *expected)
{
    cr_assert_str_eq(verdict(type, key, "signed", signature), expected);
    if (expected[0] != '\0')
        return;
    cr_assert_str_eq(verdict(type, key, "forged", signature), "bad signature");
    cr_assert_str_eq(verdict(type, key, "signed", view_of(signature.data, 9)), "bad signature");
    for (uint8_t other = 0; other < 5; other++)
        if (other != type)
            cr_assert_str_neq(verdict(other, key, "signed", signature), "");
    key.length--;
    cr_assert_str_eq(verdict(type, key, "signed", signature), "malformed public key");
}

static void check_openssl_key(uint8_t type, EVP_PKEY *key, const char *expected)
{
    uint8_t signature[512];
    size_t signature_length = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key);
    EVP_DigestSign(context, signature, &signature_length, (const uint8_t *)"signed", 6);
    EVP_MD_CTX_free(context);

    if (type == TYPE_SECP256K1)
        EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
                                       "compressed");
    uint8_t *der = NULL;
    const size_t length = (size_t)i2d_PUBKEY(key, &der);
    check_key(type, type == TYPE_SECP256K1 ? view_of(der + length - 33, 33) : view_of(der, length),
              view_of(signature, signature_length), expected);
    OPENSSL_free(der);
    EVP_PKEY_free(key);
}

Test(identity, verifies_every_key_type)
{
    struct identity identity;
    uint8_t signature[ED25519_SIGNATURE_BYTES];
    identity_generate(&identity);
    identity_sign(&identity, view_of_string("signed"), signature);
    check_key(TYPE_ED25519, view_of(identity.public_key + 4, 32),
              view_of(signature, sizeof signature), "");
    check_openssl_key(TYPE_SECP256K1, EVP_EC_gen("secp256k1"), "");
    check_openssl_key(TYPE_ECDSA, EVP_EC_gen("P-256"), "");
    check_openssl_key(TYPE_RSA, EVP_RSA_gen(2048), "");
    check_openssl_key(TYPE_RSA, EVP_RSA_gen(1024),
                      "an RSA key of 1024 bits; it must have 2048 to 8192");
}

// Anyone can sign for it.
Test(identity, the_point_at_infinity_is_no_key)
{
    const struct view on_p256 = LITERAL("\x30\x19\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01"
                                        "\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x02\0\0");
    const struct view signature = LITERAL("\x30\x06\x02\x01\x01\x02\x01\x01");
    check_key(TYPE_ECDSA, on_p256, signature, "malformed public key");
    check_key(TYPE_SECP256K1, LITERAL("\0"), signature, "malformed public key");
}

Test(identity, the_key_file_lasts_and_damage_is_reported)
{
    struct identity made;
    struct identity loaded;
    struct error error;
    cr_assert(identity_load("key", &made, &error) && identity_load("key", &loaded, &error));
    cr_assert(peer_id_equal(&made.id, &loaded.id));
    cr_assert_str_eq(run_ok("stat -c %%a key"), "600");

    run_ok("printf damage | dd of=key bs=1 seek=10 conv=notrunc && cp key before");
    cr_assert_not(identity_load("key", &loaded, &error));
    assert_contains(error.message, "is damaged");
    run_ok("cmp key before");
    cr_assert_not(identity_load("no/such/key", &loaded, &error));
    cr_assert_eq(error.status, STATUS_STORAGE);
}
