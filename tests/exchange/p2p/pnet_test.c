#include "exchange/p2p/security/pnet.h"

#include "tests/support/random.h"
#include "tests/support/shell.h"

#include <sodium.h>

TestSuite(pnet, .timeout = 30);

#define FIRST_LINE "/key/swarm/psk/1.0.0/"
#define KEY "0123456789abcdefghijklmnopqrstuv"
#define KEY_IN_HEX "303132333435363738396162636465666768696a6b6c6d6e6f70717273747576"

Test(pnet, reads_every_encoding_of_a_key)
{
    static const char *const texts[] = {
        FIRST_LINE "\n/base16/\n" KEY_IN_HEX,
        FIRST_LINE "\r\n/base16/\r\n" KEY_IN_HEX "\r\n",
        FIRST_LINE "\n/base64/\nMDEyMzQ1Njc4OWFiY2RlZmdoaWprbG1ub3BxcnN0dXY=\n",
        FIRST_LINE "\n/bin/\n" KEY "\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        uint8_t key[SWARM_KEY_BYTES] = { 0 };
        struct error error;
        cr_assert(swarm_key_parse(view_of_string(texts[i]), key, &error), "%s", error.message);
        cr_assert_arr_eq(key, KEY, sizeof key);
    }
}

Test(pnet, says_which_line_of_a_key_is_wrong)
{
    static const char *const cases[][2] = {
        { "", "starts with" },
        { KEY_IN_HEX "\n", "starts with" },
        { FIRST_LINE "\n", "second line" },
        { FIRST_LINE "\n/base58/\n" KEY, "second line" },
        { FIRST_LINE "\n/base16/\n", "third line" },
        { FIRST_LINE "\n/base16/\n" KEY_IN_HEX "00", "third line" },
        { FIRST_LINE "\n/base16/\n" KEY KEY, "third line" },
        { FIRST_LINE "\n/bin/\nshort", "third line" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t key[SWARM_KEY_BYTES];
        struct error error;
        cr_assert_not(swarm_key_parse(view_of_string(cases[i][0]), key, &error));
        cr_assert_eq(error.status, STATUS_USAGE);
        assert_contains(error.message, cases[i][1]);
    }
}

Test(pnet, is_one_xsalsa20_stream_wherever_it_is_cut)
{
    const uint8_t *key = (const uint8_t *)KEY;
    uint8_t plain[200], expected[sizeof plain], wire[PNET_NONCE_BYTES + sizeof plain];
    uint8_t *body = wire + PNET_NONCE_BYTES;
    random_fill(&(struct random){ 1 }, plain, sizeof plain);
    for (size_t cut = 0; cut <= sizeof plain; cut++) {
        struct pnet sender, receiver;
        pnet_init(&sender, key);
        pnet_init(&receiver, key);
        memcpy(wire, sender.sending.nonce, PNET_NONCE_BYTES);
        memcpy(body, plain, sizeof plain);
        pnet_encrypt(&sender, (struct span){ body, cut });
        pnet_encrypt(&sender, (struct span){ body + cut, sizeof plain - cut });
        crypto_stream_xsalsa20_xor(expected, plain, sizeof plain, wire, key);
        cr_assert_arr_eq(body, expected, sizeof plain);

        const size_t first = pnet_decrypt(&receiver, (struct span){ wire, cut }).length;
        const size_t second =
            pnet_decrypt(&receiver, (struct span){ wire + cut, sizeof wire - cut }).length;
        cr_assert_eq(first + second, sizeof plain);
        cr_assert_arr_eq(body, plain, sizeof plain);
    }
}
