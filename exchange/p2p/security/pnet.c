#include "exchange/p2p/security/pnet.h"

#include "runtime/base/text.h"

#include <sodium.h>
#include <string.h>
#include <sys/param.h>

enum { SALSA_BLOCK_BYTES = 64 };

static struct view take_line(struct view *text)
{
    struct view line = { 0 };
    return view_take_line(text, &line) ? text_trim(line) : line;
}

bool swarm_key_parse(struct view text, uint8_t key[static SWARM_KEY_BYTES], struct error *error)
{
    static const char first_line[] = "/key/swarm/psk/1.0.0/";
    static const char blanks[] = " \t\r\n";
    text = text_skip_bom(text);
    if (!view_equal(take_line(&text), view_of_string(first_line)))
        return FAIL(error, STATUS_USAGE, "a swarm key starts with the line %s, in ASCII or UTF-8",
                    first_line);

    const struct view encoding = take_line(&text);
    const char *digits = (const char *)text.data;
    size_t length = 0;
    int result = 0;
    if (view_equal(encoding, view_of_string("/base16/"))) {
        result = sodium_hex2bin(key, SWARM_KEY_BYTES, digits, text.length, blanks, &length, NULL);
    } else if (view_equal(encoding, view_of_string("/base64/"))) {
        result = sodium_base642bin(key, SWARM_KEY_BYTES, digits, text.length, blanks, &length, NULL,
                                   sodium_base64_VARIANT_ORIGINAL);
    } else if (view_equal(encoding, view_of_string("/bin/"))) {
        length = MIN(text.length, SWARM_KEY_BYTES);
        memcpy(key, text.data, length);
    } else {
        return FAIL(error, STATUS_USAGE,
                    "a swarm key's second line is /base16/, /base64/ or /bin/");
    }
    if (result != 0 || length != SWARM_KEY_BYTES)
        return FAIL(error, STATUS_USAGE,
                    "a swarm key's third line must hold exactly %d bytes in %.*s", SWARM_KEY_BYTES,
                    VIEW_PRINTF(encoding));
    return true;
}

void pnet_init(struct pnet *pnet, const uint8_t key[static SWARM_KEY_BYTES])
{
    *pnet = (struct pnet){ .key = key };
    randombytes_buf(pnet->sending.nonce, PNET_NONCE_BYTES);
}

static void apply_keystream(const uint8_t *key, struct pnet_direction *direction, struct span bytes)
{
    // libsodium can start only at a block's edge, so the rest of a begun block goes through a copy.
    const size_t offset = direction->position % SALSA_BLOCK_BYTES;
    const size_t head = offset == 0 ? 0 : MIN(bytes.length, SALSA_BLOCK_BYTES - offset);
    if (head > 0) {
        uint8_t block[SALSA_BLOCK_BYTES] = { 0 };
        memcpy(block + offset, bytes.data, head);
        crypto_stream_xsalsa20_xor_ic(block, block, sizeof block, direction->nonce,
                                      direction->position / SALSA_BLOCK_BYTES, key);
        memcpy(bytes.data, block + offset, head);
    }
    if (bytes.length > head)
        crypto_stream_xsalsa20_xor_ic(bytes.data + head, bytes.data + head, bytes.length - head,
                                      direction->nonce,
                                      (direction->position + head) / SALSA_BLOCK_BYTES, key);
    direction->position += bytes.length;
}

void pnet_encrypt(struct pnet *pnet, struct span bytes)
{
    apply_keystream(pnet->key, &pnet->sending, bytes);
}

struct view pnet_decrypt(struct pnet *pnet, struct span bytes)
{
    const size_t nonce_bytes = MIN(bytes.length, PNET_NONCE_BYTES - pnet->nonce_bytes_received);
    memcpy(pnet->receiving.nonce + pnet->nonce_bytes_received, bytes.data, nonce_bytes);
    pnet->nonce_bytes_received += nonce_bytes;
    const struct span rest = { bytes.data + nonce_bytes, bytes.length - nonce_bytes };
    apply_keystream(pnet->key, &pnet->receiving, rest);
    return view_of(rest.data, rest.length);
}
