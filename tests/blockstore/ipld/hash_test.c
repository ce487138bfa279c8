#include "blockstore/ipld/hash.h"
#include "runtime/base/memory.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

TestSuite(hash, .timeout = 60);

static struct error error;

Test(hash, each_accepted_function_has_its_code_and_its_digest_of_abc)
{
    static const struct {
        const char *name;
        uint64_t code;
        const char *digest;
    } cases[] = {
        { "sha2-256", 0x12, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" },
        { "sha2-512", 0x13,
          "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a"
          "2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f" },
        { "sha2-384", 0x20,
          "cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed"
          "8086072ba1e7cc2358baeca134c825a7" },
        { "sha2-224", 0x1013, "23097d223405d8228642a477bda255b32aadbce4bda0b3f7e36c9da7" },
        { "sha2-512-224", 0x1014, "4634270f707b6a54daae7530460842e20e37ed265ceee9a43e8924aa" },
        { "sha2-512-256", 0x1015,
          "53048e2681941ef99b2e29b76b4c7dabe4c2d0c634fc6d46e0e2f13107e7af23" },
        { "sha3-512", 0x14,
          "b751850b1a57168a5693cd924b6b096e08f621827444f70d884f5d0240d2712e"
          "10e116e9192af3c91a7ec57647e3934057340b4cf408d5a56592f8274eec53f0" },
        { "sha3-384", 0x15,
          "ec01498288516fc926459f58e2c6ad8df9b473cb0fc08c2596da7cf0e49be4b2"
          "98d88cea927ac7f539f1edf228376d25" },
        { "sha3-256", 0x16, "3a985da74fe225b2045c172d6bd390bd855f086e3e9d525b46bfe24511431532" },
        { "sha3-224", 0x17, "e642824c3f8cf24ad09234ee7d3c766fc9a3a5168d0c94ad73b46fdf" },
        { "blake2b-160", 0xb214, "384264f676f39536840523f284921cdc68b6846b" },
        { "blake2b-256", 0xb220,
          "bddd813c634239723171ef3fee98579b94964e3bb1cb3e427262c8c068d52319" },
        { "blake2b-512", 0xb240,
          "ba80a53f981c4d0d6a2797b69f12f6e94c212f14685ac4b74b12bb6fdbffa2d1"
          "7d87c5392aab792dc252d5de4533cc9518d38aa8dbf1925ab92386edd4009923" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t code = 0;
        size_t length = 0;
        cr_assert(hash_by_name(cases[i].name, &code, &length, &error), "%s", error.message);
        cr_assert_eq(code, cases[i].code);
        uint8_t digest[HASH_MAX_DIGEST_BYTES];
        hash_compute(code, LITERAL("abc"), digest);
        struct blob *expected = blob_of_hex(cases[i].digest);
        cr_assert(view_equal(view_of(digest, length), blob_view(expected)), "%s", cases[i].name);
        blob_release(expected);
    }
}

Test(hash, weak_unknown_and_misfitting_hashes_are_refused_by_name)
{
    static const struct {
        uint64_t code, length;
        const char *message;
    } cases[] = {
        { 0x11, 20, "sha1 is refused" },         { 0xd5, 16, "md5 is refused" },
        { HASH_BLAKE3, 129, "gives fewer" },     { 0xb254, 20, "blake2s-160 is refused" },
        { 0xb200, 32, "0xb200 is refused" },     { 0xb210, 16, "blake2b-128 digest of 16 bytes" },
        { HASH_SHA2_256, 19, "under 20 bytes" }, { HASH_SHA2_256, 33, "gives fewer" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_not(hash_check(cases[i].code, cases[i].length, &error));
        cr_assert_eq(error.status, STATUS_INVALID);
        assert_contains(error.message, cases[i].message);
    }
    cr_assert(hash_check(HASH_SHA2_256, 20, &error) && hash_check(HASH_IDENTITY, 0, &error));

    uint64_t code = 0;
    size_t length = 0;
    cr_assert_not(hash_by_name("sha1", &code, &length, &error));
    cr_assert_not(hash_by_name("sha256", &code, &length, &error));
    assert_contains(error.message, "such as sha2-256");
}
