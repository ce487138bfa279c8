// What the gateway serves, and to whom. The comparison with Kubo is in tests/interop.
#include "daemon/gateway/pages.h"
#include "runtime/base/file.h"
#include "tests/daemon/gateway/fixture.h"
#include "tests/exchange/routing/signed_name.h"
#include "tests/support/dag_builder.h"
#include "tests/support/dns_server.h"
#include "tests/support/http_server.h"

#include <jansson.h>

TestSuite(gateway_content, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static const char *put_site(const struct test_node *node)
{
    run_ok(
        "mkdir -p site/docs && echo '<h1>home</h1>' >site/index.html && echo note >site/docs/a.txt"
        " && echo '<svg></svg>' >site/docs/drawing");
    return run_ok("%s put --cid-version 1 site", node->cli);
}

static const char *host_option(const char *root, const char *space)
{
    return sandbox_printf("-H 'Host: %s.%s.localhost:81'", root, space);
}

Test(gateway_content, active_content_is_sandboxed_except_on_its_own_origin)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *site = put_site(&gateway.node);
    static const char *const active[] = { "", "docs/drawing", "docs/a.txt?filename=a.html" };
    for (size_t i = 0; i < COUNT_OF(active); i++) {
        cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/%s", site, active[i]), 200);
        assert_contains(last_header("Content-Security-Policy"), "sandbox");
        cr_assert_null(strstr(last_header("Content-Security-Policy"), "allow-same-origin"));
    }
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/docs/a.txt", site), 200);
    cr_assert_str_empty(last_header("Content-Security-Policy"));
    cr_assert_str_eq(last_header("X-Content-Type-Options"), "nosniff");

    const char *own = host_option(site, "ipfs");
    cr_assert_eq(ask(gateway.url, own, "/"), 200);
    cr_assert_str_eq(last_body(), "<h1>home</h1>\n");
    cr_assert_str_empty(last_header("Content-Security-Policy"));
    cr_assert_eq(ask(gateway.url, own, "//a.example/../docs?x=1"), 301);
    cr_assert_str_eq(last_header("Location"), "/docs/?x=1");
    cr_assert_eq(ask(gateway.url, own, "/metrics"), 404);
    cr_assert_eq(ask(gateway.url, own, "/ipfs/bafkqaaa"), 404);
    cr_assert_eq(ask(gateway.url, host_option("www", "ipfs"), "/ipfs/%s/", site), 400);

    cr_assert_eq(ask(gateway.url, "-H 'Host: localhost:81' -H 'Accept: text/html'",
                     "/ipfs/%s/docs/a%%20b?x=1", site),
                 301);
    cr_assert_str_eq(last_header("Location"),
                     sandbox_printf("http://%s.ipfs.localhost:81/docs/a%%20b?x=1", site));
    cr_assert_eq(ask(gateway.url, "-H 'Host: localhost:81'", "/ipfs/%s/docs/a.txt", site), 200);
    gateway_stop(&gateway);
}

Test(gateway_content, a_redirect_to_a_site_heeds_a_reverse_proxy)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *browser = "-H 'Host: localhost' -H 'Accept: text/html' -H X-Forwarded";
    cr_assert_eq(ask(gateway.url, sandbox_printf("%s-Proto:https", browser), "/ipfs/bafkqaaa"),
                 301);
    cr_assert_str_eq(last_header("Location"), "https://bafkqaaa.ipfs.localhost/");
    cr_assert_eq(
        ask(gateway.url, sandbox_printf("%s-Host:localhost:81", browser), "/ipfs/bafkqaaa"), 301);
    cr_assert_str_eq(last_header("Location"), "http://bafkqaaa.ipfs.localhost:81/");
    cr_assert_eq(ask(gateway.url, sandbox_printf("%s-Host:a.example", browser), "/ipfs/bafkqaaa"),
                 200);
    cr_assert_eq(ask(gateway.url, "-H 'Host: BAFKqaaa.IPFS.LocalHost'", "/"), 200);
    gateway_stop(&gateway);
}

Test(gateway_content, a_service_worker_cannot_have_every_root_as_its_scope)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *site = put_site(&gateway.node);
    const char *worker = "-H 'Service-Worker: script'";
    cr_assert_eq(ask(gateway.url, worker, "/ipfs/bafkqaaa?filename=a/b.js"), 400);
    cr_assert_eq(ask(gateway.url, worker, "/ipns/a.example"), 400);
    cr_assert_eq(ask(gateway.url, worker, "/ipfs/%s/", site), 200);
    cr_assert_eq(ask(gateway.url, worker, "/ipfs/%s/docs/a.txt", site), 200);
    gateway_stop(&gateway);
}

Test(gateway_content, doubled_slashes_mean_nothing)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *site = put_site(&gateway.node);
    cr_assert_eq(ask(gateway.url, "", "//ipfs//%s//docs///a.txt", site), 200);
    cr_assert_str_eq(last_body(), "note\n");
    cr_assert_eq(ask(gateway.url, "", "//ipfs/%s//docs", site), 301);
    cr_assert_str_eq(last_header("Location"), sandbox_printf("/ipfs/%s/docs/", site));
    cr_assert_eq(ask(gateway.url, "", "//healthz"), 200);
    gateway_stop(&gateway);
}

Test(gateway_content, an_index_that_is_a_symlink_is_no_page)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *site =
        run_ok("mkdir d; echo x >d/a.html; ln -s a.html d/index.html; %s put d", gateway.node.cli);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/", site), 422);
    assert_contains(last_body(), "index.html is a symlink");
    gateway_stop(&gateway);
}

Test(gateway_content, a_directory_is_listed_as_json_on_request)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    run_ok("mkdir -p site/empty; ln -s a site/link; echo x >site/$'\\xff\"'");
    const char *site = put_site(&gateway.node);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s?format=json", site), 200);
    json_t *listing = json_loads(last_body(), 0, NULL);
    json_t *expected = json_loads(
        run_ok("echo \"[$(%s ls -l --json %s | paste -sd,)]\"", gateway.node.cli, site), 0, NULL);
    cr_assert(json_array_size(expected) == 5 &&
                  json_equal(json_object_get(listing, "entries"), expected),
              "%s", last_body());
    json_decref(listing);
    json_decref(expected);

    const char *accept = "-H 'Accept: application/json, */*'";
    cr_assert_eq(ask(gateway.url, accept, "/ipfs/%s/empty/", site), 200);
    cr_assert_str_eq(last_header("Content-Type"), "application/json");
    assert_contains(last_body(), "\"entries\":[\n]}");
    cr_assert_eq(ask(gateway.url, accept, "/ipfs/%s/", site), 200);
    cr_assert_str_eq(last_body(), "<h1>home</h1>\n");
    gateway_stop(&gateway);
}

Test(gateway_content, a_browser_gets_a_page_about_a_linked_block)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *cid = run_ok(
        "echo '{\"<b>\":{\"/\":\"bafkqaaa\"}}' | %s block put --codec dag-json", gateway.node.cli);
    cr_assert_eq(ask(gateway.url, "-H 'Accept: text/html'", "/ipfs/%s", cid), 200);
    assert_contains(last_body(), "<a href=\"/ipfs/bafkqaaa\"");
    assert_contains(last_body(), "&#60;b&#62;");
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s", cid), 200);
    cr_assert_str_eq(last_header("Content-Type"), "application/vnd.ipld.dag-json");
    gateway_stop(&gateway);
}

Test(gateway_content, a_listing_can_be_downloaded)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *site = put_site(&gateway.node);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/docs/", site), 200);
    cr_assert_str_empty(last_header("Content-Disposition"));
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/docs/?download=true", site), 200);
    assert_contains(last_header("Content-Disposition"), "attachment; filename=\"index.html\"");
    gateway_stop(&gateway);
}

Test(gateway_content, a_list_may_be_spread_over_several_header_lines)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *path = "/ipfs/bafkqaaa";
    cr_assert_eq(ask(gateway.url,
                     "-H 'Accept: a/b' -H 'accept: application/vnd.ipld.raw' -H 'Accept: c/d'",
                     "%s", path),
                 200);
    cr_assert_str_eq(last_header("Content-Type"), "application/vnd.ipld.raw");
    cr_assert_eq(
        ask(gateway.url, "-H 'If-None-Match: \"a\"' -H 'If-None-Match: \"bafkqaaa\"'", "%s", path),
        304);
    gateway_stop(&gateway);
}

Test(gateway_content, dag_pb_that_is_not_unixfs_is_an_entity_of_one_block)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *cid = run_ok("printf '\\n\\003\\377\\377\\377' | %s block put --codec dag-pb -",
                             gateway.node.cli);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s?format=car&dag-scope=block", cid), 200);
    run_ok("mv body block.car");
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s?format=car&dag-scope=entity", cid), 200);
    run_ok("cmp body block.car");
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s?format=tar", cid), 406);
    gateway_stop(&gateway);
}

Test(gateway_content, loopback_fetches_for_local_hosts_and_other_addresses_do_not)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *site = put_site(&holder);
    const char *peer = sandbox_printf("--peer %s", holder.address);

    const struct test_gateway local = gateway_start("local", peer);
    cr_assert_eq(ask(local.url, "-H 'Host: a.example'", "/ipfs/%s/", site), 403);
    cr_assert_eq(ask(local.url, "-H 'Host: a.example'", "/metrics"), 403);
    cr_assert_eq(ask(local.url, "-H 'Cache-Control: only-if-cached'", "/ipfs/%s/", site), 412);
    await_metric(&local, "lookups_total", 0);
    cr_assert_eq(ask(local.url, "", "/ipfs/%s/", site), 200);
    cr_assert_eq(ask(local.url, "-H 'Cache-Control: only-if-cached'", "/ipfs/%s/", site), 200);
    gateway_stop(&local);

    const struct test_gateway open =
        gateway_start("open", sandbox_printf("--http 0.0.0.0:0 %s", peer));
    cr_assert_eq(ask(open.url, "-H 'Host: a.example'", "/ipfs/%s/", site), 404);
    assert_contains(last_body(), "not in the store");
    cr_assert_eq(ask(open.url, "", "/ipns/a.example/"), 404);
    cr_assert_eq(ask(open.url, "", "/metrics"), 404);
    cr_assert_eq(ask(open.url, "-H 'Host: a.example'", "/healthz"), 200);
    run_ok("%s cat %s/docs/a.txt", open.node.cli, site);
    cr_assert_eq(ask(open.url, "-H 'Host: a.example'", "/ipfs/%s/docs/a.txt", site), 200);
    gateway_stop(&open);

    const struct test_gateway configured = gateway_start(
        "open", sandbox_printf("--http 0.0.0.0:0 --http-fetch true --metrics true %s", peer));
    cr_assert_eq(ask(configured.url, "-H 'Host: a.example'", "/ipfs/%s/", site), 200);
    await_metric(&configured, "fetched_blocks_total", 1);
    gateway_stop(&configured);
}

Test(gateway_content, a_name_is_resolved_once_and_revalidated_by_etag)
{
    struct dns_server *dns = dns_server_start();
    const struct test_gateway gateway =
        gateway_start("repo", sandbox_printf("--dns-server %s", dns_server_address(dns)));
    const char *site = put_site(&gateway.node);
    dns_server_add(dns, "_dnslink.my-site.example", DNS_RECORD_TXT,
                   sandbox_printf("dnslink=/ipfs/%s/docs", site));
    cr_assert_eq(ask(gateway.url, "", "/ipns/my-site.example/a.txt"), 200, "%s", last_body());
    cr_assert_str_eq(last_body(), "note\n");
    assert_contains(last_header("Cache-Control"), "public, max-age=");
    cr_assert_str_eq(last_header("X-Ipfs-Path"), "/ipns/my-site.example/a.txt");

    const unsigned queries = dns_server_query_count(dns);
    const char *revalidate = sandbox_printf(
        "%s -H 'If-None-Match: %s'", host_option("my--site-example", "ipns"), last_header("ETag"));
    cr_assert_eq(ask(gateway.url, revalidate, "/a.txt"), 304);
    cr_assert_eq(ask(gateway.url, "", "/ipns/my-site.example"), 301);
    cr_assert_str_eq(last_header("Location"), "/ipns/my-site.example/");
    cr_assert_eq(dns_server_query_count(dns), queries);

    cr_assert_eq(ask(gateway.url, "", "/ipns/other.example/"), 404);
    assert_contains(last_body(), "no DNSLink record");
    dns_server_ignore(dns, 100);
    run_failing(28, "", "curl -s --noproxy '*' -m 0.3 %s/ipns/silent.example/", gateway.url);
    await_metric(&gateway, "http_requests", 1);
    gateway_stop(&gateway);
    dns_server_stop(dns);
}

static void give_record(void *record, struct http_call *call)
{
    http_reply(call, 200, "Content-Type: application/vnd.ipfs.ipns-record\r\n",
               buffer_view(record));
}

Test(gateway_content, a_name_s_record_is_served_once_it_is_verified)
{
    struct identity owner, other;
    identity_generate(&owner);
    identity_generate(&other);
    struct buffer record = { 0 };
    sign_name(&owner, "/ipns/not-followed.example", 1, "2999-01-01T00:00:00Z", &record);
    cr_assert(file_replace("record", buffer_view(&record)));
    struct http_server *router = http_server_start(
        (struct http_server_options){ .script = give_record, .context = &record });
    const struct test_gateway gateway =
        gateway_start("repo", sandbox_printf("--router %s", http_server_url(router)));
    const char *path = sandbox_printf("/ipns/%s", peer_id_format(&owner.id).text);
    cr_assert_eq(ask(gateway.url, "", "%s?format=ipns-record", path), 200, "%s", last_body());
    run_ok("cmp body record");
    cr_assert_str_eq(last_header("Content-Type"), "application/vnd.ipfs.ipns-record");

    const char *accept = "-H 'Accept: application/vnd.ipfs.ipns-record'";
    const char *revalidate =
        sandbox_printf("%s -H 'If-None-Match: %s'", accept, last_header("ETag"));
    cr_assert_eq(ask(gateway.url, revalidate, "%s", path), 304);
    const char *stored = sandbox_printf("%s -H 'Cache-Control: only-if-cached'", accept);
    cr_assert_eq(ask(gateway.url, stored, "%s", path), 412);
    cr_assert_eq(ask(gateway.url, accept, "/ipns/%s", peer_id_format(&other.id).text), 502);
    cr_assert_eq(ask(gateway.url, accept, "%s/a", path), 400);
    cr_assert_eq(ask(gateway.url, accept, "/ipns/a.example"), 400);
    cr_assert_eq(ask(gateway.url, accept, "/ipfs/bafkqaaa"), 400);
    gateway_stop(&gateway);
    http_server_stop(router);
    buffer_fini(&record);
}

Test(gateway_content, hostile_names_stay_text_and_their_links_work)
{
    run_ok(
        "mkdir d && cd d && for name in '<script>alert(1)<' 'a\"b&amp;' 'javascript:x' 'q?#%%41' "
        "$'line\\r\\nSet-Cookie: x' $'\\xff\\xfe' $'\\u202etxt.exe' ' '; do echo x >\"$name\"; "
        "done");
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *root = run_ok("%s put d", gateway.node.cli);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/", root), 200);
    assert_contains(last_header("Content-Security-Policy"), "default-src 'none'");
    assert_contains(last_body(), "&#60;script&#62;alert(1)&#60;");
    assert_contains(last_body(), "8 entries");
    cr_assert_null(strstr(last_body(), "<script"));
    run_ok("iconv -f utf-8 -t utf-8 body && sed -n 's/^<tr><td><a href=\"\\([^\"]*\\)\".*/\\1/p' "
           "body >links");
    for (unsigned line = 1; line <= 8; line++) {
        const char *link = run_ok("sed -n %up links", line);
        cr_assert_null(strchr(link, ':'));
        cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/%s?download=true", root, link), 200, "%s",
                     link);
        cr_assert_str_eq(last_body(), "x\n");
        assert_contains(last_header("Content-Disposition"), sandbox_printf("UTF-8''%s", link));
        cr_assert_str_empty(last_header("Set-Cookie"));
    }
    gateway_stop(&gateway);
}

Test(gateway_content, the_pages_of_a_sharded_directory_list_each_entry_once)
{
    enum { COUNT = 2 * LISTING_PAGE_ENTRIES + 1 };
    run_ok("mkdir d && cd d && seq -f 'a-name-that-is-long-enough-to-shard-the-directory-%%g' %d | "
           "xargs touch",
           COUNT);
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *root = run_ok("%s put d", gateway.node.cli);
    for (int page = 1; page <= 3; page++) {
        cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/?page=%d", root, page), 200);
        cr_assert_eq(strstr(last_body(), "Next page") != NULL, page < 3);
        run_ok("sed -n 's/^<tr><td><a href=\"\\([^\"]*\\)\".*/\\1/p' body >>listed");
    }
    run_ok("diff <(sort listed) <(ls d | sort)");
    gateway_stop(&gateway);
}

Test(gateway_content, a_tar_unpacks_to_the_tree_that_was_put)
{
    run_ok("long=$(printf 'n%%.0s' {1..150}) && mkdir -p d/$long/$long d/empty && : >d/nothing && "
           "echo deep >d/$long/$long/f && ln -s $long/$long/f d/link && head -c 512 /dev/zero "
           ">d/record"
           " && echo x >d/run && chmod 4750 d/run && touch -d @1000000000 d/run");
    write_random_file("d/big", 700001, 1);
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *root = run_ok("%s put --preserve-mode --preserve-mtime d", gateway.node.cli);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s?format=tar", root), 200);
    cr_assert_str_empty(run_ok("tar -xpf body 2>&1 && " SAME_TREES "d %s", root));
    cr_assert_str_eq(run_ok("stat -c '%%a %%Y' %s/run", root), "750 1000000000");
    gateway_stop(&gateway);
}

// Stores the blocks built so far in ./repo.
static const char *imported(const struct dag_builder *builder, struct built root)
{
    dag_builder_write_car(builder, "dag.car");
    run_ok("blockfetch car import dag.car");
    return sandbox_printf("%s", cid_format(&root.cid).text);
}

Test(gateway_content, a_tar_gives_the_size_of_a_file_too_large_for_octal)
{
    static const uint8_t zeroes[MIB];
    struct dag_builder builder = dag_builder_of(1);
    struct built file = build_block(&builder, CODEC_RAW, view_of(zeroes, sizeof zeroes));
    for (int doubling = 0; doubling < 13; doubling++)
        file = build_file(&builder, view_of("", 0), BUILT_LIST(file, file));
    const struct test_gateway gateway = gateway_start("repo", "");
    assert_contains(
        run("curl -s --noproxy '*' '%s/ipfs/%s?format=tar' | head -c 10240 | tar -tvf -",
            gateway.url, imported(&builder, file))
            .out,
        " 8589934592 ");
    dag_builder_fini(&builder);
    gateway_stop(&gateway);
}

Test(gateway_content, what_cannot_be_given_whole_never_looks_complete)
{
    enum { CODEC_GIT = 0x78 };
    struct dag_builder builder = dag_builder_of(1);
    struct dag_builder elsewhere = dag_builder_of(2);
    const struct built foreign = build_block(&builder, CODEC_GIT, view_of_string("blob"));
    const struct built absent = build_text(&elsewhere, "absent");
    const struct built empty = build_directory(&builder, NULL, 0);
    const struct built odd = build_directory(&builder, BUILT_LIST(named("foreign", foreign)));
    const struct built site = build_directory(&builder, BUILT_LIST(named("index.html", empty)));
    const struct test_gateway gateway = gateway_start("repo", "--offline");
    const char *root = imported(
        &builder, build_directory(&builder, BUILT_LIST(named("absent", absent), named("odd", odd),
                                                       named("site", site))));

    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/odd/foreign", root), 501);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/site/", root), 422);
    static const char *const broken[] = { "odd?format=tar", "?format=tar", "?format=car",
                                          "absent?format=car&dag-scope=block" };
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        run_ok("! curl -sf --noproxy '*' -o body '%s/ipfs/%s/%s'", gateway.url, root, broken[i]);
    dag_builder_fini(&builder);
    dag_builder_fini(&elsewhere);
    gateway_stop(&gateway);
}

Test(gateway_content, curl_resumes_a_download_and_blockfetch_fetches_from_us)
{
    write_random_file("file", 3 * MIB + 5, 2);
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *root = run_ok("%s put --wrap file", gateway.node.cli);
    run_ok("head -c 1000001 file >part && curl -sSf --noproxy '*' -C - -o part %s/ipfs/%s/file && "
           "cmp part file",
           gateway.url, root);
    await_metric(&gateway, "http_responses_total{code=\"4xx\"}", 0);
    run_ok("blockfetch --repo other get %s --gateway %s -o out && cmp out/file file", root,
           gateway.url);
    gateway_stop(&gateway);
}

Test(gateway_content, bad_requests_are_told_what_is_wrong)
{
    static const struct {
        const char *options, *path;
        int status;
        const char *message;
    } cases[] = {
        { "-d data", "/ipfs/bafkqaaa", 405, "read-only" },
        { "-X DELETE", "/ipfs/bafkqaaa", 405, "read-only" },
        { "", "/", 404, "/ipfs/CID" },
        { "", "/ipfs/", 400, "expected a CID" },
        { "", "/ipfs/bafkqaaa/../x", 400, "above its root" },
        { "", "/ipfs/bafkqaaa/a%00b", 400, "NUL" },
        { "", "/ipfs/bafkqaaa?format=car&dag-scope=%3Cb%3E%0a", 400, "<b>\\x0a is not all" },
        { "", "/ipfs/bafkqaaa?format=car&entity-bytes=5", 400, "FROM:TO" },
        { "", "/ipfs/bafkqaaa?format=car&entity-bytes=-1:-2", 400, "FROM:TO" },
        { "", "/ipfs/bafyaaaxs74/", 422, "" },
        { "-H 'Accept: application/vnd.ipld.car;order=new'", "/ipfs/bafkqaaa", 400, "order=new" },
        { "-H 'Accept: application/vnd.ipld.car;order=new, application/vnd.ipld.car;q=0.5'",
          "/ipfs/bafkqaaa", 200, "roots" },
        { "--request-target ftp://localhost/ipfs/bafkqaaa", "/", 400, "not a proxy" },
        { "--request-target http://a.example/ipfs/bafkqaaa", "/", 403, "\"a.example\" is refused" },
        { "--request-target HTTP://localhost/healthz -H 'Host: a.example'", "/", 200, "ok" },
        { "--request-target 'http://bafkqaaa.ipfs.localhost:1?format=car'", "/", 200, "roots" },
        { "-H Host:", "/healthz", 400, "one Host" },
        { "-H Host: --http1.0", "/healthz", 200, "ok" },
    };
    const struct test_gateway gateway = gateway_start("repo", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_eq(ask(gateway.url, cases[i].options, "%s", cases[i].path), cases[i].status,
                     "%s: %s", cases[i].path, last_body());
        assert_contains(last_body(), cases[i].message);
    }
    const int room = 4096 - (int)strlen("/ipfs/bafkqaaa?");
    cr_assert_eq(ask(gateway.url, "", "/ipfs/bafkqaaa?%0*d", room, 0), 200);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/bafkqaaa?%0*d", room + 1, 0), 414);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/bafkqaaa%s", run_ok("printf '/a%%.0s' {1..256}")),
                 404);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/bafkqaaa%s", run_ok("printf '/a%%.0s' {1..257}")),
                 414);

    run_failing(1, "Address already in use",
                "blockfetch --repo other daemon --listen /ip4/127.0.0.1/tcp/0 --http 127.0.0.1:%u",
                gateway.port);
    run_failing(2, "127.0.0.1:8080", "blockfetch --repo other daemon --http 8080");
    gateway_stop(&gateway);
}

Test(gateway_content, metrics_are_well_formed_and_documented)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    put_site(&gateway.node);
    await_metric(&gateway, "store_blocks", 5);
    cr_assert_eq(ask(gateway.url, "", "/metrics"), 200);
    cr_assert_str_empty(last_header("Access-Control-Allow-Origin"));
    cr_assert_str_empty(run("grep -vE '^(# HELP \\w+ .+|# TYPE \\w+ "
                            "(counter|gauge)|\\w+(\\{\\w+=\".+\"\\})? [0-9.]+)$' body")
                            .out);
    cr_assert_str_empty(
        run_ok("for name in $(sed -n 's/^# TYPE blockfetch_\\(\\w*\\) .*/\\1/p' body); do "
               "grep -qw $name \"$SOURCE_DIR/docs/reference/gateway.md\" || echo $name; done"));
    gateway_stop(&gateway);
}
