#include "blockstore/ipld/fingerprint.h"

#include <sodium.h>

static uint8_t secret[crypto_shorthash_siphashx24_KEYBYTES];

__attribute__((constructor)) static void choose_fingerprint_secret(void)
{
    randombytes_buf(secret, sizeof secret);
}

struct fingerprint fingerprint_of(struct view bytes)
{
    struct fingerprint print;
    crypto_shorthash_siphashx24((uint8_t *)&print, bytes.data, bytes.length, secret);
    return print;
}
