#include "exchange/p2p/security/multistream.h"

#include "tests/support/random.h"
#include "tests/support/shell.h"

TestSuite(multistream, .timeout = 30);

#define HEADER "\23/multistream/1.0.0\n"

static const char *find_noise(void *context, struct view protocol)
{
    (void)context;
    return view_equal(protocol, view_of_string("/noise")) ? "/noise" : NULL;
}

// Feeds `text` in two parts, and returns the error or else what was left over.
static const char *feed(struct multistream *select, const char *text, size_t cut,
                        struct buffer *out)
{
    static struct error error;
    struct view input = view_of(text, cut);
    bool ok = multistream_receive(select, &input, find_noise, NULL, out, &error);
    input.length += strlen(text) - cut;
    ok = ok && multistream_receive(select, &input, find_noise, NULL, out, &error);
    multistream_fini(select);
    return ok ? (const char *)input.data : error.message;
}

Test(multistream, a_listener_refuses_the_unknown_and_keeps_what_follows)
{
    static const char dialled[] = HEADER "\35/libp2p/simultaneous-connect\n\7/noise\npayload";
    for (size_t cut = 0; cut < sizeof dialled; cut++) {
        struct multistream select = { 0 };
        struct buffer out = { 0 };
        cr_assert_str_eq(feed(&select, dialled, cut, &out), "payload");
        cr_assert_str_eq(select.agreed, "/noise");
        cr_assert_str_eq(buffer_string(&out), HEADER "\3na\n\7/noise\n");
        buffer_fini(&out);
    }
}

Test(multistream, a_dialer_moves_on_after_a_refusal_unless_it_may_not)
{
    static const char *const proposals[] = { "/tls", "/noise", NULL };
    static const char answers[] = HEADER "\3na\n\7/noise\npayload";
    for (size_t cut = 0; cut < sizeof answers; cut++) {
        struct multistream select;
        struct buffer out = { 0 };
        multistream_propose(&select, proposals, false, &out);
        cr_assert_str_eq(feed(&select, answers, cut, &out), "payload");
        cr_assert_eq(select.agreed, proposals[1]);
        cr_assert_str_eq(buffer_string(&out), HEADER "\5/tls\n\7/noise\n");
        multistream_propose(&select, proposals, true, &out);
        cr_assert_str_eq(feed(&select, answers, cut, &out), "the peer does not support /tls");
        multistream_propose(&select, proposals, false, &out);
        assert_contains(feed(&select, HEADER "\7/noise\n", 0, &out),
                        "neither accepted nor refused");
        buffer_fini(&out);
    }
}

Test(multistream, bad_input_is_named)
{
#define FOUR(text) text text text text
    static const char *const cases[][2] = {
        { "\23/multistream/2.0.0\n", "does not speak" },
        { "\3abc", "malformed" },
        { "\x81\x08", "malformed" },
        { FOUR(FOUR("\xff")), "malformed" },
        { HEADER FOUR(FOUR("\2x\n")), "too many" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (size_t cut = 0; cut <= strlen(cases[i][0]); cut++) {
            struct buffer out = { 0 };
            assert_contains(feed(&(struct multistream){ 0 }, cases[i][0], cut, &out), cases[i][1]);
            buffer_fini(&out);
        }
    }
}

Test(multistream, garbage_agrees_on_nothing)
{
    for (uint64_t seed = 0; seed < 2000; seed++) {
        char text[2048] = HEADER;
        struct random random = { seed };
        random_fill(&random, text + seed % sizeof HEADER, sizeof text - sizeof HEADER);
        struct multistream select = { 0 };
        struct buffer out = { 0 };
        feed(&select, text, random_below(&random, strlen(text) + 1), &out);
        cr_assert_null(select.agreed, "seed %lu", seed);
        buffer_fini(&out);
    }
}
