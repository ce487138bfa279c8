// Sites on origins of their own: subdomains, DNSLink hosts, and their _redirects files.
#include "blockstore/ipld/cid.h"
#include "exchange/routing/names/ipns_record.h"
#include "tests/daemon/gateway/fixture.h"
#include "tests/support/dns_server.h"

TestSuite(gateway_sites, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static const char *put_site(const struct test_gateway *gateway, const char *rules)
{
    return run_ok(
        "mkdir -p site/app; echo home >site/index.html; echo app >site/app/index.html;"
        "echo lost >site/404.html; printf '%s' >site/_redirects; %s put --cid-version 1 site",
        rules, gateway->node.cli);
}

static const char *host(const char *name, const char *suffix)
{
    return sandbox_printf("-H 'Host: %s%s'", name, suffix);
}

static void assert_redirect(int actual, int status, const char *location)
{
    cr_assert_eq(actual, status, "%d for %s: %s", actual, location, last_body());
    const char *given = last_header("Location");
    cr_assert_str_eq(given, location);
}

Test(gateway_sites, the_first_rule_that_matches_a_missing_path_decides)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *site = put_site(&gateway, "# rules\\r\\n\\r\\n"
                                          "/index.html /never\\n"
                                          "/old/ \\t/new\\r\\n"
                                          "/p/:y/:year /q/:year/:y 302\\n"
                                          "/ext/* https://a.example:81/:splat?a=1&b=2#top 308\\n"
                                          "/cut* /:splat\\n"
                                          "/a%%20b /é\\n"
                                          "/spa/* /app 200\\n"
                                          "/broken /absent 200\\n"
                                          "/gone/* /404.html 410");
    const char *own = host(site, ".ipfs.localhost");
    assert_redirect(ask(gateway.url, own, "/index.html"), 200, "");
    assert_redirect(ask(gateway.url, own, "/old?x=1"), 301, "/new?x=1");
    assert_redirect(ask(gateway.url, own, "/p/a%%0Db/c/"), 302, "/q/c/a%0Db");
    assert_redirect(ask(gateway.url, own, "/ext/x/y?b=3"), 308,
                    "https://a.example:81/x/y?a=1&b=3#top");
    assert_redirect(ask(gateway.url, own, "/cut/a.example"), 301, "/a.example");
    assert_redirect(ask(gateway.url, own, "/a%%20b"), 301, "/%C3%A9");
    cr_assert_eq(ask(gateway.url, own, "/spa/a/b.png"), 200);
    cr_assert_str_eq(last_body(), "app\n");
    cr_assert_str_eq(last_header("Content-Type"), "text/html");
    cr_assert_eq(
        ask(gateway.url, sandbox_printf("%s -r 1-2 -H 'If-None-Match: *'", own), "/gone/a"), 410);
    cr_assert_str_eq(last_body(), "lost\n");
    cr_assert_eq(ask(gateway.url, own, "/broken"), 404);
    cr_assert_eq(ask(gateway.url, own, "/other"), 404);
    assert_contains(last_body(), "no entry named \"other\"");
    cr_assert_eq(ask(gateway.url, own, "/old?format=raw"), 404);
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/old", site), 404);
    gateway_stop(&gateway);
}

Test(gateway_sites, a_faulty_rule_is_reported_with_its_line)
{
    static const char *const cases[][2] = {
        { "/a /b\\n/c", "line 2: a rule is" },   { "/a /b 301!", "forced" },
        { "/a /b 418", "status 418" },           { "/*/a /b", "only at the end" },
        { "/a javascript:x", "neither a path" }, { "/a http://b 200", "path of this site" },
        { "/a /%09000d", "over 8192 bytes" },    { "%65537s", "cannot exceed 64 KiB" },
    };
    const struct test_gateway gateway = gateway_start("repo", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *own = host(put_site(&gateway, cases[i][0]), ".ipfs.localhost");
        cr_assert_eq(ask(gateway.url, own, "/a"), 500, "%s", cases[i][0]);
        assert_contains(last_body(), cases[i][1]);
    }
    gateway_stop(&gateway);
}

Test(gateway_sites, a_host_name_is_a_site_if_it_is_listed_or_the_gateway_is_open)
{
    struct dns_server *dns = dns_server_start();
    const char *options =
        sandbox_printf("--dns-server %s --http-site a.example", dns_server_address(dns));
    struct test_gateway gateway =
        gateway_start("repo", sandbox_printf("%s --http-fetch false", options));
    const char *link = sandbox_printf("dnslink=/ipfs/%s", put_site(&gateway, "/* /404.html 404"));
    dns_server_add(dns, "_dnslink.a.example", DNS_RECORD_TXT, link);
    dns_server_add(dns, "_dnslink.b.example", DNS_RECORD_TXT, link);
    const char *listed = host("a.example", ":81");
    const char *other = host("b.example", "");
    assert_redirect(ask(gateway.url, listed, "/app"), 301, "/app/");
    cr_assert_eq(ask(gateway.url, listed, "/ipfs/bafkqaaa"), 404);
    cr_assert_str_eq(last_body(), "lost\n");
    cr_assert_str_empty(last_header("Content-Security-Policy"));
    cr_assert_eq(ask(gateway.url, "-H 'X-Forwarded-Host: a.example'", "/"), 200);
    assert_contains(last_header("Vary"), "X-Forwarded-Host");
    cr_assert_eq(ask(gateway.url, other, "/"), 403);
    cr_assert_eq(ask(gateway.url, "", "/ipns/b.example/"), 404);
    gateway_stop(&gateway);

    gateway =
        gateway_start("repo", sandbox_printf("%s --http 0.0.0.0:0 --http-fetch true", options));
    cr_assert_eq(ask(gateway.url, other, "/"), 200);
    cr_assert_str_eq(last_body(), "home\n");
    cr_assert_eq(ask(gateway.url, other, "/ipfs/bafkqaaa"), 200);
    cr_assert_eq(ask(gateway.url, host("c.example", ""), "/"), 404);
    gateway_stop(&gateway);
    dns_server_stop(dns);
}

Test(gateway_sites, urls_lead_to_their_canonical_form)
{
    static const char id[] = "12D3KooWRBy97UB99e3J6hiPesre1MZeuNQvfan4gBziswrRJsNK";
    static const char key[] = "k51qzi5uqu5dlvj2baxnqndepeb86cbk3ng7n3i46uzyxzyqj2xjonzllnv0v8";
    const struct test_gateway gateway = gateway_start("repo", "--http-domain gw.example");
    const char *domain = host("gw.example", ":81");
    assert_redirect(ask(gateway.url, domain, "/ipfs/bafkqaaa/a+b=%%25?x"), 301,
                    "http://bafkqaaa.ipfs.gw.example:81/a+b=%25?x");
    assert_redirect(ask(gateway.url, domain, "/ipfs/bafkqaaa?format=raw"), 200, "");
    assert_redirect(ask(gateway.url, host("bafkqaaa", ".ipfs.gw.example"), "/"), 200, "");
    assert_redirect(ask(gateway.url, "", "/ipns/%s/a/?x", id), 302,
                    sandbox_printf("/ipns/%s/a/?x", key));

    struct peer_id peer;
    struct cid cid;
    struct error error;
    cr_assert(cid_parse(view_of_string(key), &cid, &error));
    cid = cid_with_codec(&cid, CODEC_DAG_PB);
    const char *long_label = sandbox_printf("%s", cid_format(&cid).text);
    cr_assert_eq(ask(gateway.url, host(long_label, ".ipns.localhost"), "/"), 400);
    cr_assert(peer_id_parse(view_of_string("QmcJM7PRfkSbcM5cf1QugM5R37TLRKyJGgBEhXjLTB8uA2"), &peer,
                            &error) &&
              cid_decode(peer_id_bytes(&peer), &cid, &error));
    cid = cid_with_codec(&cid, CODEC_DAG_PB);
    assert_redirect(ask(gateway.url, host(cid_format(&cid).text, ".ipns.localhost"), "/a"), 301,
                    sandbox_printf("http://%s.ipns.localhost/a", ipns_name_format(&peer).text));
    const char *large = run_ok("echo x | %s block put --hash sha2-512", gateway.node.cli);
    cr_assert_eq(ask(gateway.url, domain, "/ipfs/%s", large), 400);

    assert_redirect(ask(gateway.url, "", "/ipfs/?uri=ipns%%3A%%2F%%2Fa.example/b%%20c/%%3Fd%%0A"),
                    301, "/ipns/a.example/b%20c/?d%0A");
    cr_assert_eq(ask(gateway.url, "", "/ipfs/?uri=https://a.example/ipfs/bafkqaaa"), 400);
    gateway_stop(&gateway);
}

Test(gateway_sites, a_page_cannot_pass_for_a_reverse_proxy)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    cr_assert_eq(ask(gateway.url, "-X OPTIONS", "/ipfs/bafkqaaa"), 200);
    assert_contains(last_header("Access-Control-Allow-Headers"), "Range");
    cr_assert_null(strchr(last_header("Access-Control-Allow-Headers"), '*'));
    cr_assert_eq(ask(gateway.url,
                     "-H 'Host: bafkqaaa.ipfs.localhost' -H 'X-Forwarded-Host: "
                     "bafkqabtimvwgy3yk.ipfs.localhost'",
                     "/"),
                 200);
    cr_assert_str_eq(last_header("ETag"), "\"bafkqaaa\"");
    gateway_stop(&gateway);
}

Test(gateway_sites, a_name_is_cached_for_its_ttl_and_no_longer)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const char *publish = sandbox_printf("%s name publish", gateway.node.cli);
    const char *name = run_ok("%s --ttl 0s bafkqaaa", publish);
    cr_assert_eq(ask(gateway.url, "", "%s", name), 200, "%s", last_body());
    cr_assert_str_eq(last_header("Cache-Control"), "public, max-age=0");
    run_ok("%s --ttl 30m bafkqabtimvwgy3yk", publish);
    cr_assert_eq(ask(gateway.url, "", "%s", name), 200);
    cr_assert_str_eq(last_body(), "hello\n");
    cr_assert_str_eq(last_header("Cache-Control"), "public, max-age=1800");
    cr_assert_eq(ask(gateway.url, "", "%s?format=ipns-record", name), 200);
    cr_assert_str_eq(last_header("Cache-Control"), "public, max-age=1800");
    gateway_stop(&gateway);
}
