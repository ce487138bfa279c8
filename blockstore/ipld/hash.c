#include "blockstore/ipld/hash.h"

#include "blockstore/ipld/blake3.h"
#include "blockstore/ipld/keccak.h"
#include "runtime/base/memory.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <stdio.h>
#include <strings.h>

// BLAKE2b has one code for each digest length from 1 to 64 bytes.
enum { BLAKE2B_BASE = 0xb200, BLAKE2S_BASE = 0xb240, BLAKE2S_LAST = 0xb260 };
enum { SHAKE_256 = 0x19, KECCAK_256 = 0x1b, KECCAK_512 = 0x1d, DOUBLE_SHA2_256 = 0x56 };

static const struct hash_function {
    uint64_t code;
    const char *name;
    size_t digest_length;             // 0 for one that we know only to refuse it
    const EVP_MD *(*algorithm)(void); // if it is OpenSSL's
} functions[] = {
    { HASH_SHA2_256, "sha2-256", 32, EVP_sha256 },
    { HASH_SHA2_512, "sha2-512", 64, EVP_sha512 },
    { 0x20, "sha2-384", 48, EVP_sha384 },
    { 0x1013, "sha2-224", 28, EVP_sha224 },
    { 0x1014, "sha2-512-224", 28, EVP_sha512_224 },
    { 0x1015, "sha2-512-256", 32, EVP_sha512_256 },
    { 0x14, "sha3-512", 64, EVP_sha3_512 },
    { 0x15, "sha3-384", 48, EVP_sha3_384 },
    { 0x16, "sha3-256", 32, EVP_sha3_256 },
    { 0x17, "sha3-224", 28, EVP_sha3_224 },
    { SHAKE_256, "shake-256", 64, EVP_shake256 },
    { BLAKE2S_LAST, "blake2s-256", 32, EVP_blake2s256 },
    { HASH_BLAKE3, "blake3", 32, NULL },
    { KECCAK_256, "keccak-256", 32, NULL },
    { KECCAK_512, "keccak-512", 64, NULL },
    { DOUBLE_SHA2_256, "dbl-sha2-256", 32, NULL },
    { 0x11, "sha1", 0, NULL },
    { 0x18, "shake-128", 0, NULL },
    { 0x1a, "keccak-224", 0, NULL },
    { 0x1c, "keccak-384", 0, NULL },
    { 0x22, "murmur3-x64-64", 0, NULL },
    { 0xd4, "md4", 0, NULL },
    { 0xd5, "md5", 0, NULL },
    { 0x1012, "sha2-256-trunc254-padded", 0, NULL },
    { 0xb401, "poseidon-bls12_381-a2-fc1", 0, NULL },
};

static const struct hash_function *function_of(uint64_t code)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (functions[i].code == code)
            return &functions[i];
    }
    return NULL;
}

static bool is_blake2b(uint64_t code)
{
    return code > BLAKE2B_BASE && code <= BLAKE2S_BASE;
}

static bool is_keccak(uint64_t code)
{
    return code == KECCAK_256 || code == KECCAK_512;
}

// 0 for a function that we refuse.
static size_t usual_length(uint64_t code)
{
    const struct hash_function *function = function_of(code);
    if (function != NULL)
        return function->digest_length;
    return is_blake2b(code) ? code - BLAKE2B_BASE : 0;
}

struct hash_name {
    char text[32];
};

static struct hash_name name_of(uint64_t code)
{
    struct hash_name name;
    const struct hash_function *function = function_of(code);
    if (function != NULL)
        snprintf(name.text, sizeof name.text, "%s", function->name);
    else if (is_blake2b(code))
        snprintf(name.text, sizeof name.text, "blake2b-%" PRIu64, 8 * (code - BLAKE2B_BASE));
    else if (code > BLAKE2S_BASE && code <= BLAKE2S_LAST)
        snprintf(name.text, sizeof name.text, "blake2s-%" PRIu64, 8 * (code - BLAKE2S_BASE));
    else
        snprintf(name.text, sizeof name.text, "0x%" PRIx64, code);
    return name;
}

bool hash_check(uint64_t code, uint64_t digest_length, struct error *error)
{
    if (code == HASH_IDENTITY)
        return true;
    const size_t full = code == HASH_BLAKE3 ? BLAKE3_DIGEST_BYTES : usual_length(code);
    if (full == 0)
        return FAIL(error, STATUS_INVALID,
                    "hash function %s is refused: it is unsafe or unsupported", name_of(code).text);
    if (digest_length < HASH_MIN_DIGEST_BYTES || digest_length > full)
        return FAIL(error, STATUS_INVALID, "a %s digest of %" PRIu64 " bytes is refused: %s",
                    name_of(code).text, digest_length,
                    digest_length > full ? "the function gives fewer" : "under 20 bytes is unsafe");
    return !is_keccak(code) || keccak_load(error);
}

// OpenSSL's EVP calls load its providers on first use and look the algorithm up on every use,
// which costs a short command, or a small block, more than the hashing does.
static void sha2_256(struct view data, uint8_t digest[static SHA2_256_BYTES])
{
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, data.data, data.length);
    SHA256_Final(digest, &context);
#pragma GCC diagnostic pop
}

static void compute_by_openssl(const struct hash_function *function, struct view data,
                               uint8_t *digest)
{
    EVP_MD_CTX *context = memory_require(EVP_MD_CTX_new());
    if (!EVP_DigestInit(context, function->algorithm()) ||
        !EVP_DigestUpdate(context, data.data, data.length) ||
        !(function->code == SHAKE_256 ? EVP_DigestFinalXOF(context, digest, function->digest_length)
                                      : EVP_DigestFinal(context, digest, NULL)))
        abort(); // no digest is safer than an unset one
    EVP_MD_CTX_free(context);
}

void hash_compute(uint64_t code, struct view data, uint8_t digest[static HASH_MAX_DIGEST_BYTES])
{
    if (code == HASH_SHA2_256 || code == DOUBLE_SHA2_256)
        sha2_256(data, digest);
    else if (code == HASH_BLAKE3)
        blake3(data, digest);
    else if (is_blake2b(code))
        crypto_generichash(digest, usual_length(code), data.data, data.length, NULL, 0);
    else if (is_keccak(code))
        keccak(data, digest, usual_length(code));
    else
        compute_by_openssl(function_of(code), data, digest);
    if (code == DOUBLE_SHA2_256)
        sha2_256(view_of(digest, SHA2_256_BYTES), digest);
}

bool hash_by_name(const char *name, uint64_t *code, size_t *digest_length, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(functions) + BLAKE2S_LAST - BLAKE2B_BASE; i++) {
        *code = i < COUNT_OF(functions) ? functions[i].code
                                        : BLAKE2B_BASE + 1 + i - COUNT_OF(functions);
        *digest_length = usual_length(*code);
        if (strcasecmp(name_of(*code).text, name) != 0)
            continue;
        if (hash_check(*code, *digest_length, error))
            return true;
        error->status = STATUS_USAGE;
        return false;
    }
    return FAIL(error, STATUS_USAGE, "\"%s\" is not a hash function, such as sha2-256", name);
}
