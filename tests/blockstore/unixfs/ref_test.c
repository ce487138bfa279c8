#include "blockstore/unixfs/ref.h"

#include "runtime/base/memory.h"
#include "tests/support/samples.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#define V0 "Qmf412jQZiuVUtdgnB36FXFX7xg5V6KEbSJ4dpQuhkLyfD"
#define V1 "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
#define V1_UPPER "BAFKREIFZJUT3TE2NHYEKKLSS27NH3K72YSCO7Y32KOAO5EEI66WOF36N5E"

TestSuite(ref, .timeout = 30);

static const struct {
    const char *given, *meant;
} spellings[] = {
    { V0, V0 },
    { " \t" V0 "/a b/ \r\n", V0 "/a b" },
    { V1_UPPER, V1 },
    { "/ipfs/" V0 "//a/./b/../c", V0 "/a/c" },
    { "ipfs/" V0, V0 },
    { "/" V0 "/ipfs", V0 "/ipfs" },
    { V0 "/50%25?#.txt", V0 "/50%25?#.txt" },
    { V0 "?filename=a/b.txt", V0 },
    { "IPFS://" V1 "/a%20b%3F%zz%4?x=1#y", V1 "/a b?%zz%4" },
    { "ipfs://ipfs/" V0, V0 },
    { "dweb:/ipfs/" V0 "/a", V0 "/a" },
    { "https://gateway.ipfs.io/ipfs/" V0 "/%C3%A9+#top", V0 "/é+" },
    { "HTTP://[::1]:8080/mirror/ipfs/" V0 "?format=car", V0 },
    { "localhost:8080/ipfs/" V0 "/a", V0 "/a" },
    { "https://" V1 ".ipfs.example.org/ipfs/a", V1 "/ipfs/a" },
    { V1_UPPER ".IPFS.localhost:8080", V1 },
    { "/ipns/my-site.example.org/a", "/ipns/my-site.example.org/a" },
    { "ipns://example.org?x", "/ipns/example.org" },
    { "https://example.net/ipns/example.org/a", "/ipns/example.org/a" },
    { "https://my--site-example-org.ipns.example.net/a", "/ipns/my-site.example.org/a" },
    { "http://my-site.example.org.ipns.localhost/", "/ipns/my-site.example.org" },
};

static void assert_means(struct ref *ref, const char *meant)
{
    struct buffer text = { 0 };
    ref_format(ref, &text);
    cr_assert_str_eq(buffer_string(&text), meant);
    buffer_fini(&text);
    ref_fini(ref);
}

Test(ref, every_spelling)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct ref ref;
        struct error error;
        cr_assert(ref_parse(spellings[i].given, &ref, &error), "%s: %s", spellings[i].given,
                  error.message);
        assert_means(&ref, spellings[i].meant);
    }
}

Test(ref, what_is_no_reference_is_a_usage_error)
{
    const char *const texts[] = { "",
                                  "/ipfs/",
                                  "ipns://",
                                  "Qmshort",
                                  "file.txt",
                                  "https://example.org/" V0,
                                  V0 "/a/../..",
                                  "ipfs://" V0 "/a%2Fb",
                                  "ipfs://" V0 "/a%00" };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct ref ref;
        struct error error;
        cr_assert_not(ref_parse(texts[i], &ref, &error), "%s", texts[i]);
        cr_assert_eq(error.status, STATUS_USAGE);
    }
}

Test(ref, a_followed_name_keeps_both_paths)
{
    struct ref ref;
    struct error error;
    cr_assert(ref_parse("/ipns/example.org/b", &ref, &error));
    struct ref named = ref;
    cr_assert_not(ref_follow_name(&named, "/ipfs/nonsense", &ref, &error));
    cr_assert(ref_follow_name(&named, "/ipfs/" V0 "/a", &ref, &error));
    ref_fini(&named);
    assert_means(&ref, V0 "/a/b");
}

Test(ref, damaged_text_never_gives_an_unsafe_step)
{
    struct random random = { 1 };
    for (size_t i = 0; i < 5000; i++) {
        struct blob *damaged =
            blob_mutated(view_of_string(spellings[i % COUNT_OF(spellings)].given), &random);
        char *text = memory_printf("%.*s", VIEW_PRINTF(blob_view(damaged)));
        struct ref ref;
        struct error error;
        if (ref_parse(text, &ref, &error)) {
            for (size_t k = 0; k < ref.path.count; k++)
                if (strchr(ref.path.items[k], '/') != NULL || strcmp(ref.path.items[k], "..") == 0)
                    cr_assert_fail("%s", text);
            ref_fini(&ref);
        }
        free(text);
        blob_release(damaged);
    }
}
