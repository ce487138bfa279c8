// Our IPNS records and keys, with real Kubo, go-ipfs and Helia.
#include "tests/support/nodes.h"

#include <signal.h>

TestSuite(names_interop, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

#define ONE "/ipfs/bafkqaaln"
#define TWO "/ipfs/bafkqaalo"

static struct test_node start_dht_node(const char *variable, const char *repo,
                                       const struct test_node *entry)
{
    struct test_node node = kubo_init(variable, repo);
    run_ok("%s config Routing.Type dht", node.cli);
    kubo_start(&node);
    if (entry != NULL) {
        run_ok("%s swarm connect %s", node.cli, entry->address);
        run_until_ok("%s stats dht lan | grep %s", node.cli, id_of_node(entry));
    }
    return node;
}

static const char *kubo_resolves(const struct test_node *kubo, const char *name)
{
    return run_ok("%s name resolve --nocache %s", kubo->cli, name);
}

Test(names_interop, kubo_resolves_what_we_give_its_dht_or_its_router)
{
    const struct test_node entry = start_dht_node("KUBO", "entry", NULL);
    const struct test_node other = start_dht_node("KUBO", "other", &entry);
    const char *name = run_ok("blockfetch --bootstrap %s name publish " ONE, entry.address);
    cr_assert_str_eq(kubo_resolves(&other, name), ONE);
    run_ok("blockfetch --router %s name publish " TWO " --ttl 90s", kubo_gateway(&entry));
    cr_assert_str_eq(kubo_resolves(&other, name), TWO);
    const char *verdict = run_ok("%s routing get %s | %s name inspect --verify %s", other.cli, name,
                                 other.cli, name + strlen("/ipns/"));
    assert_contains(verdict, "Valid: true");
    assert_contains(verdict, "1m30s");
}

Test(names_interop, kubo_and_go_ipfs_resolve_a_name_at_the_daemon_that_publishes_it)
{
    const struct test_node ours = blockfetch_start("ours", "");
    const char *name = run_ok("%s name publish " ONE, ours.cli);
    static const char *const variables[] = { "KUBO", "GO_IPFS" };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const struct test_node peer = start_dht_node(variables[i], variables[i], &ours);
        cr_assert_str_eq(kubo_resolves(&peer, name), ONE);
    }
    cr_assert_eq(finish(ours.pid, SIGTERM).status, 0);
}

Test(names_interop, helia_resolves_our_name_at_our_daemon_and_at_kubo)
{
    const char *node = require_variable("HELIA_NODE");
    run_ok("ln -s \"$HELIA_DIR/node_modules\" . && cp "
           "\"$SOURCE_DIR/tests/interop/helia/resolve_name.mjs\" .");
    const struct test_node ours = blockfetch_start("ours", ""),
                           kubo = start_dht_node("KUBO", "kubo", NULL);
    const char *name = run_ok("%s name publish " ONE, ours.cli);
    cr_assert_str_eq(run_ok("%s resolve_name.mjs %s %s", node, ours.address, name), ONE);
    name = run_ok("blockfetch --bootstrap %s name publish " TWO, kubo.address);
    cr_assert_str_eq(run_ok("%s resolve_name.mjs %s %s", node, kubo.address, name), TWO);
}

Test(names_interop, a_name_moves_from_kubo_and_on_to_another_with_its_key)
{
    const struct test_node first = start_dht_node("KUBO", "first", NULL);
    const struct test_node second = start_dht_node("KUBO", "second", &first);
    const char *name = sandbox_printf("/ipns/%s", run_ok("%s key gen site", first.cli));
    run_until_ok("%s name publish --key site " ONE, first.cli);
    cr_assert_str_eq(
        run_ok("%s key export site >/dev/null && blockfetch key import site site.key", first.cli),
        name);
    cr_assert_str_eq(
        run_ok("blockfetch --bootstrap %s name publish --key site " TWO, first.address), name);
    cr_assert_str_eq(kubo_resolves(&second, name), TWO);

    run_ok("blockfetch key export site -o ours.key && cmp site.key ours.key");
    run_ok("%s key import site ours.key && %s name publish --key site " ONE, second.cli,
           second.cli);
    cr_assert_str_eq(
        run_ok("echo /ipfs/$(blockfetch --bootstrap %s resolve %s)", first.address, name), ONE);

    run_ok("%s key gen --type rsa --size 2048 old && %s key export old", first.cli, first.cli);
    run_failing(4, "not an Ed25519 key", "blockfetch key import old old.key");
}
