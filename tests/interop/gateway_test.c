// The same requests to our gateway and to Kubo's, over the same blocks. Every difference that this
// allows is in docs/reference/gateway.md.
#include "blockstore/ipld/cid.h"
#include "runtime/base/memory.h"
#include "tests/daemon/gateway/fixture.h"
#include "tests/support/fixtures.h"

#include <stdio.h>
#include <unistd.h>

TestSuite(gateway_interop, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

#define ACCEPT(type) "-H 'Accept: application/" type "'"

struct row {
    const char *path; // below /ipfs/ROOT
    const char *options;
    int ours, kubos; // the statuses, where they are meant to differ
};

struct rivals {
    struct test_gateway gateway;
    struct test_node kubo;
    const char *kubo_url;
};

static struct rivals start_rivals(void)
{
    struct rivals rivals = { .kubo = kubo_init("KUBO", "kubo") };
    run_ok("%s config --json Gateway.NoFetch true", rivals.kubo.cli);
    kubo_start(&rivals.kubo);
    rivals.kubo_url = kubo_gateway(&rivals.kubo);
    rivals.gateway = gateway_start("repo", "--http-fetch false");
    return rivals;
}

// What the two must agree on in the last response.
static const char *essence(int status, const char *options)
{
    static const char *const names[] = {
        "Content-Type",  "Content-Range", "Content-Disposition", "Cache-Control",
        "Last-Modified", "Accept-Ranges", "X-Ipfs-Roots",        "Access-Control-Allow-Origin",
    };
    if (status >= 300)
        return sandbox_printf("%d %s %s", status, last_header("Location"),
                              last_header("Content-Range"));
    const char *etag = last_header("ETag");
    const bool is_listing = strstr(etag, "DirIndex") != NULL;
    const bool is_car = strstr(etag, ".car.") != NULL;
    const bool is_tar = strstr(etag, ".x-tar") != NULL;
    const char *text = sandbox_printf("%d %s", status, is_listing || is_car ? "" : etag);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        text = sandbox_printf("%s\n%s: %s", text, names[i], last_header(names[i]));
    if (!is_listing && !is_car && !is_tar)
        text = sandbox_printf("%s\nContent-Length: %s", text, last_header("Content-Length"));
    if (is_listing || strstr(options, "-I") != NULL)
        return text;
    if (is_tar)
        run_ok("(tar -tf body && tar -xOf body) >contents && mv contents body");
    struct buffer body = { 0 };
    load_if_present("body", &body);
    const struct cid digest = cid_of_sha2_256(1, CODEC_RAW, buffer_view(&body));
    buffer_fini(&body);
    return sandbox_printf("%s\nbody: %s", text, cid_format(&digest).text);
}

static const char *options_of(const struct row *row)
{
    return row->options != NULL ? row->options : "";
}

// Makes one of a batch the last response, and returns its status.
static int select_response(const char *server, size_t index)
{
    unlink("body");
    rename(sandbox_printf("%s.%zu.body", server, index), "body");
    cr_assert_eq(rename(sandbox_printf("%s.%zu.head", server, index), "head"), 0);
    return last_status();
}

// With one curl, since starting it takes longer than a request.
static void ask_all(const char *server, const char *url, const char *root, const struct row *rows,
                    size_t count)
{
    struct buffer command = { 0 };
    for (size_t i = 0; i < count; i++)
        buffer_printf(&command,
                      "%s -sSg --noproxy '*' -D %s.%zu.head -o %s.%zu.body %s '%s/ipfs/%s%s'",
                      i == 0 ? "curl --fail-early" : " --next", server, i, server, i,
                      options_of(&rows[i]), url, root, rows[i].path);
    run_ok("%s", buffer_string(&command));
    buffer_fini(&command);
}

static void compare(const struct rivals *rivals, const char *root, const struct row *rows,
                    size_t count)
{
    ask_all("kubos", rivals->kubo_url, root, rows, count);
    ask_all("ours", rivals->gateway.url, root, rows, count);
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &rows[i];
        const char *options = options_of(row);
        const int kubos = select_response("kubos", i);
        const char *expected = essence(kubos, options);
        const int ours = select_response("ours", i);
        const char *actual = essence(ours, options);
        if (row->ours != 0)
            cr_expect(ours == row->ours && kubos == row->kubos, "%s%s %s: ours %d, Kubo's %d", root,
                      row->path, options, ours, kubos);
        else
            cr_expect_str_eq(actual, expected, "%s%s %s\nours: %s\nKubo's: %s", root, row->path,
                             options, actual, expected);
    }
}

static const char *share(const struct rivals *rivals, const char *root)
{
    run_ok("%s dag export %s | %s car import -", rivals->kubo.cli, root, rivals->gateway.node.cli);
    return root;
}

// clang-format off
static const struct row of_any_root[] = {
    { .path = "" }, { .path = "/" }, { .path = "?format=raw" }, { .path = "?format=car" },
    { .path = "?format=car&dag-scope=entity" }, { .path = "?format=car&dag-scope=block" },
    { .path = "?format=car&car-dups=y" }, { .path = "/absent" },
};

static const struct row of_the_tree[] = {
    { .path = "/a.txt" }, { .path = "/a.txt/" }, { .path = "/a.txt/x" }, { .path = "/empty" },
    { .path = "/link" }, { .path = "/plain" }, { .path = "/page" }, { .path = "/image" },
    { .path = "/object" }, { .path = "/big" }, { .path = "/site/style.css" },
    { .path = "/site" }, { .path = "/site/" }, { .path = "/site/index.html" },
    { .path = "/many/" }, { .path = "/many/77" }, { .path = "/many/absent" },
    { .path = "/%C3%A4%20b%25" }, { .path = "/%C3%A4%20b%25/f.txt" },
    { .path = "/a.txt?filename=t%D0%B5st%20x.pdf" }, { .path = "/big?filename=b.png&download=true" },
    { .path = "/a.txt?format=webp" }, { .path = "/a.txt?format=json" },
    { .path = "/a.txt?format=dag-json" },
    { .path = "/big", .options = "-I" }, { .path = "/a.txt", .options = "-I" },
    { .path = "/site/", .options = "-I" }, { .path = "/", .options = "-I", .ours = 200, .kubos = 200 },
    { .path = "/a.txt", .options = "-X PUT" },

    { .path = "/big", .options = "-r 0-999" }, { .path = "/big.bin", .options = "-r 1000-200000" },
    { .path = "/big.bin", .options = "-r 299999-" }, { .path = "/big.bin", .options = "-r -1025" },
    { .path = "/big.bin", .options = "-r 5-9,100-200" }, { .path = "/big.bin", .options = "-r 5-999999" },
    { .path = "/big.bin", .options = "-r 300000-" }, { .path = "/big.bin", .options = "-r 9-5" },
    { .path = "/a.txt", .options = "-r 1-3" }, { .path = "/empty", .options = "-r 0-" },
    { .path = "/site/", .options = "-r 2-5" }, { .path = "/big.bin", .options = "-I -r 5-9" },
    { .path = "/a.txt", .options = "-H Host:" },
    { .path = "/a.txt", .options = "-H 'If-None-Match: *'" },
    { .path = "/a.txt", .options = "-H 'If-None-Match: \"other\"'" },
    { .path = "/a.txt", .options = "-H 'If-Match: \"other\"'" },
    { .path = "/a.txt", .options = "-r 0-3 -H 'If-Range: \"other\"'" },
    { .path = "/a.txt", .options = "-H 'Cache-Control: only-if-cached'" },

    { .path = "/big?format=raw" }, { .path = "/many/77?format=raw&filename=x.bin" },
    { .path = "/big?format=raw", .options = "-r 3-9" }, { .path = "/big?format=raw", .options = "-I" },
    { .path = "/big", .options = ACCEPT("vnd.ipld.raw") },
    { .path = "/big?format=raw", .options = ACCEPT("vnd.ipld.car") },
    { .path = "/big", .options = ACCEPT("vnd.ipld.unknown") },

    { .path = "/many/77?format=car" }, { .path = "/many/77?format=car&dag-scope=block" },
    { .path = "/many?format=car&dag-scope=entity" }, { .path = "/many?format=car&dag-scope=block" },
    { .path = "/link?format=car&dag-scope=entity" }, { .path = "/big?format=car&dag-scope=entity" },
    { .path = "/big?format=car&dag-scope=entity&entity-bytes=0:*" },
    { .path = "/big?format=car&dag-scope=entity&entity-bytes=1024:2047" },
    { .path = "/big?format=car&dag-scope=entity&entity-bytes=170000:-100000" },
    { .path = "/big?format=car&dag-scope=entity&entity-bytes=-2000:*" },
    { .path = "/big?format=car&dag-scope=entity&entity-bytes=-999999:-299000" },
    { .path = "/big?format=car&dag-scope=entity&entity-bytes=299000:999999" },
    { .path = "/big?format=car&dag-scope=entity&entity-bytes=999999:*" },
    { .path = "/big?format=car&dag-scope=block&entity-bytes=0:9" },
    { .path = "/site?format=car&dag-scope=entity&entity-bytes=0:9" },
    { .path = "/zeroes?format=car&dag-scope=entity" },
    { .path = "/zeroes?format=car&dag-scope=entity&car-dups=y" },
    { .path = "/zeroes", .options = ACCEPT("vnd.ipld.car; version=1; order=dfs; dups=y") },
    { .path = "/zeroes?car-dups=n", .options = ACCEPT("vnd.ipld.car; order=unk; dups=y") },
    { .path = "/big?format=car", .options = "-I" },
    { .path = "/big?format=car&entity-bytes=9:5" }, { .path = "/big?format=car&dag-scope=some" },
    { .path = "/big?format=car&car-version=2" },

    { .path = "?format=tar" }, { .path = "/big", .options = ACCEPT("x-tar") },

    { .path = "/absent?format=car", .ours = 404, .kubos = 200 },
    { .path = "/a.txt", .options = "-r -999", .ours = 206, .kubos = 500 },
};

static const struct row of_the_document[] = {
    { .path = "?format=dag-cbor" }, { .path = "?format=cbor" }, { .path = "?format=dag-json" },
    { .path = "/in/file" }, { .path = "/in/file?format=car" }, { .path = "/in/tree/a.txt" },
    { .path = "/in/number" }, { .path = "/in/number?format=car&dag-scope=block" },
    { .path = "/in/json" }, { .path = "/in/json?format=json&download=true" },
    { .path = "?format=json", .ours = 406, .kubos = 400 },
    { .path = "?format=tar", .ours = 406, .kubos = 500 },
};

static const struct row of_a_dated_file[] = {
    { .path = "" },
    { .path = "", .options = "-H 'If-Modified-Since: Sun, 09 Sep 2001 01:46:40 GMT'" },
    { .path = "", .options = "-H 'If-Modified-Since: Sun, 09 Sep 2001 01:46:39 GMT'" },
};

static const struct row of_an_absent_root[] = {
    { .path = "" }, { .path = "?format=raw" },
    { .path = "?format=car", .ours = 404, .kubos = 200 }, { .path = "/a", .ours = 404, .kubos = 500 },
    { .path = "", .options = "-H 'Cache-Control: only-if-cached'" },
};
// clang-format on

static const char *add_tree(const struct rivals *rivals, const char *options)
{
    run_ok("mkdir -p d/site d/many 'd/ä b%%' && cd d && echo hello >a.txt && cp a.txt plain && "
           "cp a.txt 'ä b%%/f.txt' && : >empty && ln -sf a.txt link && "
           "echo '<!DOCTYPE html><p>home' | tee page >site/index.html && echo 'p{}' "
           ">site/style.css && "
           "printf 'GIF89a\\1\\0\\1\\0' >image && echo '{\"a\":1}' >object && "
           "head -c 5000 /dev/zero >zeroes && for i in {1..300}; do echo $i >many/$i; done");
    write_random_file("d/big", 300000, 1);
    run_ok("cp d/big d/big.bin");
    return share(rivals, run_ok("%s add -Qr --chunker size-1024 --max-directory-links 50 %s d",
                                rivals->kubo.cli, options));
}

Test(gateway_interop, unixfs_is_served_as_kubo_serves_it)
{
    const struct rivals rivals = start_rivals();
    const char *root = add_tree(&rivals, "--cid-version 1");
    compare(&rivals, root, of_any_root, COUNT_OF(of_any_root));
    compare(&rivals, root, of_the_tree, COUNT_OF(of_the_tree));
    compare(&rivals, add_tree(&rivals, "--trickle --inline"), of_any_root, COUNT_OF(of_any_root));
    compare(&rivals, "bafkqaaa", of_any_root, COUNT_OF(of_any_root));
    compare(&rivals,
            share(&rivals, run_ok("%s add -Q --mtime 1000000000 d/a.txt", rivals.kubo.cli)),
            of_a_dated_file, COUNT_OF(of_a_dated_file));
    compare(&rivals, run_ok("echo absent | blockfetch put --hash-only -"), of_an_absent_root,
            COUNT_OF(of_an_absent_root));

    const char *document = run_ok(
        "echo "
        "'{\"in\":{\"number\":1,\"tree\":{\"/\":\"%s\"},\"file\":{\"/\":\"%s\"},\"json\":{\"/"
        "\":\"%s\"}}}'"
        " | %s dag put",
        root, run_ok("%s add -Q d/plain", rivals.kubo.cli),
        run_ok("%s dag put --store-codec dag-json <d/object", rivals.kubo.cli), rivals.kubo.cli);
    compare(&rivals, share(&rivals, document), of_any_root, COUNT_OF(of_any_root));
    compare(&rivals, document, of_the_document, COUNT_OF(of_the_document));
    gateway_stop(&rivals.gateway);
}

// Every root, and every path in it that Kubo's own archive names.
Test(gateway_interop, the_conformance_fixtures_are_served_as_kubo_serves_them)
{
    static const char *const queries[] = { "", "/", "?format=raw", "?format=car",
                                           "?format=car&dag-scope=entity&entity-bytes=512:-256" };
    const char *cars = sandbox_printf("$(find %s -name '*.car' ! -name '*missing-block*')",
                                      fixture_path("gateway-conformance"));
    const struct rivals rivals = start_rivals();
    run_ok("for car in %s; do %s car import $car; done", cars, rivals.gateway.node.cli);
    char *roots = (char *)run_ok("for car in %s; do %s dag import $car; done | cut -f2 | sort -u",
                                 cars, rivals.kubo.cli);
    for (const char *root; (root = strsep(&roots, "\n")) != NULL;) {
        compare(&rivals, root, of_any_root, COUNT_OF(of_any_root));
        char *paths =
            (char *)run(
                "curl -sf --noproxy '*' %s/ipfs/%s?format=tar | tar -t "
                "--quoting-style=literal | grep / | cut -d/ -f2- | sed 's/%%/%%25/g; s/ /%%20/g'",
                rivals.kubo_url, root)
                .out;
        struct row rows[256];
        size_t count = 0;
        for (const char *path; (path = strsep(&paths, "\n")) != NULL && path[0] != '\0';) {
            cr_assert_leq(count + COUNT_OF(queries), COUNT_OF(rows));
            for (size_t i = 0; i < COUNT_OF(queries); i++)
                rows[count++] = (struct row){ .path = sandbox_printf("/%s%s", path, queries[i]) };
        }
        compare(&rivals, root, rows, count);
    }

    static const struct row around_the_hole[] = {
        { .path = "?filename=a.bin", .options = "-r 0-1023" },
        { .path = "?filename=a.bin", .options = "-r 2048-" },
        { .path = "?format=car&dag-scope=entity&entity-bytes=0:1000" },
        { .path = "?format=car&dag-scope=entity&entity-bytes=2200:*" },
    };
    const char *holed = fixture_path(
        "gateway-conformance/trustless_gateway_car/file-3k-and-3-blocks-missing-block.car");
    run_ok("%s dag import --pin-roots=false %s && %s car import --no-pin %s", rivals.kubo.cli,
           holed, rivals.gateway.node.cli, holed);
    compare(&rivals, "QmYhmPjhFjYFyaoiuNzYv8WGavpSRDwdHWe5B4M5du5Rtk", around_the_hole,
            COUNT_OF(around_the_hole));
    gateway_stop(&rivals.gateway);
}

Test(gateway_interop, helias_gateway_client_fetches_from_us)
{
    const char *node = require_variable("HELIA_NODE");
    const struct test_gateway gateway = gateway_start("repo", "");
    write_random_file("file", 3 * MIB + 1, 1);
    const char *root = run_ok("%s put --cid-version 1 file", gateway.node.cli);
    run_ok("ln -s '%s/node_modules' && cp \"$SOURCE_DIR/tests/interop/helia/gateway_cat.mjs\" . && "
           "%s gateway_cat.mjs %s %s | cmp - file",
           require_variable("HELIA_DIR"), node, gateway.url, root);
    gateway_stop(&gateway);
}
