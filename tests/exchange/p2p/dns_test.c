#include "exchange/p2p/address/multiaddr.h"
#include "runtime/async/loop.h"
#include "runtime/net/dns.h"
#include "tests/support/dns_server.h"
#include "tests/support/shell.h"

#include <arpa/nameser.h>
#include <stdlib.h>

static struct runtime *runtime;
static struct dns_server *server;
static struct dns *dns;
static struct buffer answers;

static void set_up(void)
{
    struct error error;
    runtime = loop_new(&error);
    server = dns_server_start();
    dns = dns_new(runtime, dns_server_address(server));
    dns_server_add(server, "both.test", DNS_RECORD_A, "127.0.0.2");
    dns_server_add(server, "both.test", DNS_RECORD_AAAA, "::1");
}

static void tear_down(void)
{
    if (dns != NULL)
        dns_close(dns);
    loop_free(runtime);
    dns_server_stop(server);
    buffer_fini(&answers);
}

TestSuite(dns, .init = set_up, .fini = tear_down, .timeout = 30);

static void describe(void *context, const struct dns_answer *answer)
{
    (void)context;
    if (answer->error != NULL)
        buffer_printf(&answers, "%s", answer->error->message);
    for (size_t i = 0; i < answer->address_count; i++) {
        const struct multiaddr ip = multiaddr_of_socket((const void *)&answer->addresses[i]);
        buffer_printf(&answers, "%s;", multiaddr_format(&ip).text);
    }
    for (size_t i = 0; i < answer->texts.count; i++)
        buffer_printf(&answers, "%s;", answer->texts.items[i]);
}

static const char *outcome_of(const struct dns_query *query)
{
    (void)query;
    struct error error;
    cr_assert_eq(answers.length, 0, "answered inside the call");
    cr_assert(runtime_run(runtime, &error));
    const char *text = buffer_string(&answers);
    answers.length = 0;
    return text;
}

static const char *addresses_of(const char *name, int family)
{
    return outcome_of(dns_find_addresses(dns, name, family, describe, NULL));
}

static const char *texts_of(const char *name)
{
    return outcome_of(dns_find_texts(dns, name, describe, NULL));
}

Test(dns, finds_addresses_by_family)
{
    cr_assert_str_eq(addresses_of("both.test", AF_INET), "/ip4/127.0.0.2/tcp/0;");
    cr_assert_str_eq(addresses_of("both.test", AF_INET6), "/ip6/::1/tcp/0;");
    const char *both = addresses_of("both.test", AF_UNSPEC);
    assert_contains(both, "/ip4/127.0.0.2/");
    assert_contains(both, "/ip6/::1/");
    cr_assert_str_eq(addresses_of("localhost", AF_INET), "/ip4/127.0.0.1/tcp/0;");
}

Test(dns, keeps_sixteen_addresses_of_an_answer)
{
    for (unsigned i = 1; i <= 20; i++) {
        char *ip = memory_printf("127.0.1.%u", i);
        dns_server_add(server, "many.test", DNS_RECORD_A, ip);
        free(ip);
    }
    size_t count = 0;
    for (const char *rest = addresses_of("many.test", AF_INET); *rest != '\0'; rest++)
        count += *rest == ';';
    cr_assert_eq(count, 16);
}

Test(dns, joins_the_pieces_of_each_text)
{
    char *long_text = memory_printf("%0600d", 7);
    char *expected = memory_printf("first;%s;", long_text);
    dns_server_add(server, "_dnslink.a.test", DNS_RECORD_TXT, "first");
    dns_server_add(server, "_dnslink.a.test", DNS_RECORD_TXT, long_text);
    cr_assert_str_eq(texts_of("_dnslink.a.test"), expected);
    free(long_text);
    free(expected);
}

Test(dns, says_what_is_missing)
{
    cr_assert_str_eq(addresses_of("none.test", AF_UNSPEC), "look up none.test: no such name");
    const char *no_text = texts_of("both.test");
    assert_contains(no_text, "no record of that kind");
    const char *bad_name = texts_of("two..dots");
    assert_contains(bad_name, "look up two..dots: not a domain name");
    const char *international = addresses_of("b\u00fccher.test", AF_INET);
    assert_contains(international, "must be in its xn-- form");

    dns_close(dns);
    dns = dns_new(runtime, "not an address");
    const char *bad_server = texts_of("both.test");
    assert_contains(bad_server, "is not IP[:PORT]");
}

Test(dns, asks_again_after_a_lost_packet)
{
    dns_server_ignore(server, 1);
    cr_assert_str_eq(addresses_of("both.test", AF_INET), "/ip4/127.0.0.2/tcp/0;");
    cr_assert_eq(dns_server_query_count(server), 2);
}

static void describe_and_close(void *context, const struct dns_answer *answer)
{
    describe(context, answer);
    dns_close(dns);
    dns = NULL;
}

Test(dns, a_silent_server_meets_the_deadline)
{
    dns_server_ignore(server, 100);
    const char *silence = outcome_of(dns_find_texts(dns, "a.test", describe_and_close, NULL));
    assert_contains(silence, "did not answer");
}

Test(dns, a_server_that_drops_questions_for_ipv6_still_gives_ipv4)
{
    dns_server_fail(server, DNS_RECORD_AAAA, -1);
    cr_assert_str_eq(
        outcome_of(dns_find_addresses(dns, "both.test", AF_UNSPEC, describe_and_close, NULL)),
        "/ip4/127.0.0.2/tcp/0;");
}

Test(dns, a_server_that_fails_is_not_just_called_unreachable)
{
    dns_server_fail(server, DNS_RECORD_TXT, ns_r_servfail);
    const char *failure = texts_of("both.test");
    assert_contains(failure, "failed");
}

Test(dns, a_named_server_is_not_told_the_search_domains)
{
    setenv("LOCALDOMAIN", "test", true);
    cr_assert_str_eq(addresses_of("both", AF_INET), "look up both: no such name");
    cr_assert_eq(dns_server_query_count(server), 1);
}

Test(dns, a_cancelled_query_is_silent)
{
    dns_cancel(dns_find_addresses(dns, "localhost", AF_INET, describe, NULL));
    dns_cancel(dns_find_addresses(dns, "both.test", AF_UNSPEC, describe, NULL));
    cr_assert_str_eq(outcome_of(NULL), "");
    dns_cancel(dns_find_texts(dns, "both.test", describe, NULL));
}
