#include "blockstore/ipld/keccak.h"

#include <dlfcn.h>
#include <endian.h>
#include <nettle/sha3.h>
#include <pthread.h>
#include <string.h>

#define LIBRARY "libnettle.so.8"

static __typeof__(sha3_permute) *permute;

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    if (library != NULL)
        permute = dlsym(library, "nettle_sha3_permute");
}

bool keccak_load(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return permute != NULL || FAIL(error, STATUS_FAILED, "Keccak hashes need " LIBRARY);
}

static void absorb(struct sha3_state *state, struct view block)
{
    for (size_t i = 0; i < block.length / sizeof(uint64_t); i++) {
        uint64_t word = 0;
        memcpy(&word, block.data + i * sizeof word, sizeof word);
        state->a[i] ^= le64toh(word);
    }
    permute(state);
}

void keccak(struct view data, uint8_t *digest, size_t digest_length)
{
    struct sha3_state state = { 0 };
    const size_t rate = sizeof state.a - 2 * digest_length;
    for (struct view block; view_take(&data, rate, &block);)
        absorb(&state, block);
    uint8_t last[sizeof state.a] = { 0 };
    if (data.length > 0)
        memcpy(last, data.data, data.length);
    last[data.length] = 0x01;
    last[rate - 1] |= 0x80;
    absorb(&state, view_of(last, rate));
    for (size_t i = 0; i < digest_length; i++)
        digest[i] = (uint8_t)(state.a[i / 8] >> 8 * (i % 8));
}
