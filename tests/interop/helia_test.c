// Helia over Bitswap, in both directions.
#include "tests/support/nodes.h"

TestSuite(helia, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

// Node looks for modules beside the script.
static const char *install_peer(void)
{
    const char *node = require_variable("HELIA_NODE");
    run_ok("ln -s \"$HELIA_DIR/node_modules\" . && "
           "cp \"$SOURCE_DIR/tests/interop/helia/bitswap_peer.mjs\" .");
    return sandbox_printf("%s bitswap_peer.mjs", node);
}

static void make_content(void)
{
    run_ok("mkdir -p tree/small tree/deep/er && : >tree/empty && "
           "for i in $(seq 40); do seq $((i * 20)) >tree/small/$i; done");
    write_random_file("tree/deep/er/large", 3 * MIB + 1, 2);
    write_random_file("file", 30 * MIB, 1);
}

static const char *const contents[] = { "file", "tree" };

Test(helia, we_fetch_a_file_and_a_tree_from_it)
{
    const char *peer = install_peer();
    make_content();
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        const char *name = contents[i];
        start("%s serve %s >%s.served", peer, name, name);
        const char *address = run_until_ok("grep /p2p/ %s.served", name);
        run_ok("blockfetch get $(head -1 %s.served) --peer %s -o %s.copy", name, address, name);
        run_ok(SAME_TREES "%s %s.copy", name, name);
    }
}

Test(helia, it_fetches_a_file_and_a_tree_from_us)
{
    const char *peer = install_peer();
    make_content();
    const struct test_node daemon = blockfetch_start("repo", "");
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        const char *name = contents[i];
        run_ok("%s get %s $(blockfetch put %s) %s.copy", peer, daemon.address, name, name);
        run_ok(SAME_TREES "%s %s.copy", name, name);
    }
}

Test(helia, files_pass_both_ways_over_websocket)
{
    const char *peer = install_peer();
    write_random_file("file", 3 * MIB, 1);
    start("env LISTEN=/ip4/127.0.0.1/tcp/0/ws %s serve file >served", peer);
    run_ok("blockfetch cat $(head -1 served) --no-store --peer %s | cmp - file",
           run_until_ok("grep /ws/p2p/ served"));
    const struct test_node daemon = blockfetch_start("repo", "--listen /ip4/127.0.0.1/tcp/0/ws");
    run_ok("%s get %s $(blockfetch put file) copy && cmp file copy", peer, daemon.address);
}

// Helia is given no hole punching, so every byte crosses the relay.
Test(helia, it_is_reached_through_our_relay_and_reaches_us_through_its_own)
{
    const char *peer = install_peer();
    write_random_file("file", MIB, 1);
    const struct test_node relay = blockfetch_start("relay", "--relay-service");
    start("env LISTEN=%s/p2p-circuit %s serve file >served", relay.address, peer);
    start("env RELAYS=1 %s serve file >relaying", peer);
    run_ok("blockfetch cat $(head -1 served) --no-store --peer %s | cmp - file",
           run_until_ok("grep /p2p-circuit/ served"));
    cr_assert_geq(status_figure(&relay, "relayed_bytes"), MIB);

    const struct test_node daemon =
        blockfetch_start("repo", sandbox_printf("--relay %s", run_until_ok("grep /p2p/ relaying")));
    write_random_file("second", MIB, 2);
    run_ok("%s get %s $(blockfetch put second) copy && cmp second copy", peer,
           run_until_ok("blockfetch id | grep /p2p-circuit/"));
    cr_assert_geq(status_figure(&daemon, "served_bytes"), MIB);
}
