// A peer named by /dnsaddr/NAME alone, wherever a peer can be named.
#include "tests/support/dns_server.h"
#include "tests/support/nodes.h"

#include <signal.h>
#include <stdlib.h>

#define NAME "/dnsaddr/fleet.test"
#define STRANGER "QmT78zSuBmuS4z925WZfrqQ1qHaJ56DQaTfyMUF7F8ff5o"

static struct dns_server *dns;
static struct test_node holder;
static const char *cid;

// The name lists a dead peer, itself, and another name that lists the holder.
static void set_up(void)
{
    sandbox_enter();
    dns = dns_server_start();
    setenv("BLOCKFETCH_DNS_SERVER", dns_server_address(dns), 1);
    cid = run_ok("echo hello | blockfetch --repo holder put -");
    holder = blockfetch_start("holder", "");
    static const char *const records[] = { "dnsaddr=/ip4/127.0.0.1/tcp/1/p2p/" STRANGER,
                                           "dnsaddr=/dnsaddr/inner.test", "dnsaddr=" NAME };
    for (size_t i = 0; i < COUNT_OF(records); i++)
        dns_server_add(dns, "_dnsaddr.fleet.test", DNS_RECORD_TXT, records[i]);
    dns_server_add(dns, "_dnsaddr.inner.test", DNS_RECORD_TXT,
                   sandbox_printf("dnsaddr=%s", holder.address));
}

static void tear_down(void)
{
    sandbox_leave();
    dns_server_stop(dns);
}

TestSuite(dnsaddr, .init = set_up, .fini = tear_down, .timeout = 120);

Test(dnsaddr, serves_as_a_source_a_bootstrap_peer_and_for_connect)
{
    cr_assert_str_eq(run_ok("blockfetch cat %s --peer " NAME, cid), "hello");
    cr_assert_str_eq(run_ok("blockfetch --repo other cat %s --bootstrap " NAME, cid), "hello");
    assert_contains(run_ok("blockfetch connect " NAME), id_of_node(&holder));
}

Test(dnsaddr, a_daemon_keeps_its_peers_even_if_the_name_appears_later)
{
    const struct test_node node = blockfetch_start("node", "--peer /dnsaddr/late.test 2>log");
    run_until_ok("grep -q 'late.test.*will keep trying' log");
    dns_server_add(dns, "_dnsaddr.late.test", DNS_RECORD_TXT, "dnsaddr=" NAME);
    run_until_ok("%s peers | grep %s", node.cli, id_of_node(&holder));
    cr_assert_str_eq(run_ok("%s cat %s", node.cli, cid), "hello");
    cr_assert_eq(finish(node.pid, SIGTERM).status, 0);
}

Test(dnsaddr, a_name_without_peers_fails_at_once_and_says_why)
{
    dns_server_add(dns, "_dnsaddr.bare.test", DNS_RECORD_TXT, "dnsaddr=/ip4/127.0.0.1/tcp/1");
    run_failing(3, "no such name", "blockfetch cat %s --timeout 1h --peer /dnsaddr/none.test", cid);
    run_failing(3, "no such name", "blockfetch cat %s --timeout 1h --bootstrap /dnsaddr/none.test",
                cid);
    run_failing(3, "ends in /p2p/ID", "blockfetch connect /dnsaddr/bare.test");
}
