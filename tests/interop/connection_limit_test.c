// Kubo limits the connections from one address unless that is loopback, so this runs in a network
// namespace with a private address.
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/network_namespace.h"
#include "tests/support/nodes.h"

TestSuite(connection_limit, .init = hosts_enter, .fini = hosts_leave, .timeout = 120);

#define KUBO_ADDRESS "/ip4/10.0.0.1/tcp/4001"

static struct peer_id kubo_id;

// Returns the command that fetches from it.
static const char *start_kubo(void)
{
    network_namespace_enter();
    network_namespace_add_address("10.0.0.1");
    struct test_node kubo = kubo_init("KUBO", "kubo");
    run_ok("%s config --json Addresses.Swarm '[\"/ip4/0.0.0.0/tcp/4001\"]'", kubo.cli);
    const char *cid = run_ok("echo hello | %s add -Q", kubo.cli);
    kubo_start(&kubo);
    struct error error;
    cr_assert(peer_id_parse(view_of_string(id_of_node(&kubo)), &kubo_id, &error));
    return sandbox_printf("blockfetch cat %s --peer " KUBO_ADDRESS "/p2p/%s", cid,
                          id_of_node(&kubo));
}

Test(connection_limit, a_fetch_waits_for_kubo_to_take_new_connections_again)
{
    const char *fetch = start_kubo();
    // More than the burst that it allows.
    run_ok("for i in $(seq 40); do (exec 3<>/dev/tcp/10.0.0.1/4001) 2>/dev/null || true; done");
    cr_assert_str_eq(run_ok("%s", fetch), "hello");
}

Test(connection_limit, a_fetch_waits_its_whole_timeout_while_8_others_are_connected_and_says_why)
{
    const char *fetch = start_kubo();
    for (size_t i = 0; i < 8; i++)
        cr_assert_str_empty(test_dial(test_host_new((struct host_options){ 0 }), &kubo_id,
                                      KUBO_ADDRESS, REACH_ANYWHERE));
    const uint64_t start_ms = runtime_now_ms(test_runtime);
    const struct outcome outcome = run_beside_hosts("%s --timeout 10s", fetch);
    cr_assert_eq(outcome.status, 3);
    assert_contains(outcome.err, "limits those from one address");
    cr_assert_geq(runtime_now_ms(test_runtime) - start_ms, 10000);
}
