// Discovery with real Kubo nodes.
#include "runtime/base/memory.h"
#include "tests/support/network_namespace.h"
#include "tests/support/nodes.h"

#include <signal.h>

TestSuite(routing_interop, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

static struct test_node kubo_with(const char *repo, const char *routing)
{
    const struct test_node node = kubo_init("KUBO", repo);
    run_ok("%s config Routing.Type %s", node.cli, routing);
    return node;
}

static void await_peer(const struct test_node *kubo, const char *dht, const struct test_node *peer)
{
    run_until_ok("%s stats dht %s | grep %s", kubo->cli, dht, id_of_node(peer));
}

static const char *kubo_provide(const struct test_node *kubo, const char *text)
{
    const char *cid = run_ok("echo %s | %s add -Q", text, kubo->cli);
    run_until_ok("%s routing provide %s", kubo->cli, cid);
    return cid;
}

static const char *kubo_publish(const struct test_node *kubo, const char *key, const char *cid)
{
    return run_until_ok("%s name publish -Q --key %s %s", kubo->cli, key, cid);
}

Test(routing_interop, content_and_names_cross_a_dht_of_eight_kubos_in_both_directions)
{
    struct test_node kubos[8];
    for (size_t i = 0; i < COUNT_OF(kubos); i++) {
        kubos[i] = kubo_with(sandbox_printf("kubo%zu", i), "dht");
        kubo_start(&kubos[i]);
        if (i > 0) {
            run_ok("%s swarm connect %s", kubos[i].cli, kubos[i - 1].address);
            await_peer(&kubos[i], "lan", &kubos[i - 1]);
        }
    }
    const struct test_node *entry = &kubos[0], *far = &kubos[7];
    const char *by_dht = sandbox_printf("--bootstrap %s", entry->address);
    const char *by_router = sandbox_printf("--router %s", kubo_gateway(entry));

    const char *cid = kubo_provide(far, "first");
    cr_assert_str_eq(run_ok("blockfetch --repo a %s cat %s", by_dht, cid), "first");
    assert_contains(run_ok("blockfetch --repo a %s providers %s", by_dht, cid), far->address);
    cr_assert_str_eq(run_ok("blockfetch --repo b %s cat %s", by_router, cid), "first");

    run_ok("%s key gen --type rsa --size 2048 rsa", far->cli);
    const char *rsa_name = kubo_publish(far, "rsa", cid);
    kubo_publish(far, "self", cid);
    const char *name = kubo_publish(far, "self", kubo_provide(far, "second"));
    cr_assert_str_eq(run_ok("blockfetch --repo c %s cat /ipns/%s", by_dht, name), "second");
    cr_assert_str_eq(run_ok("blockfetch --repo c %s cat /ipns/%s", by_dht, rsa_name), "first");
    cr_assert_str_eq(run_ok("blockfetch --repo d %s cat /ipns/%s", by_router, name), "second");

    // A Kubo that has never met us has only the DHT to go by.
    const struct test_node ours = blockfetch_start("ours", by_dht);
    const char *our_cid = run_ok("echo ours | %s put -", ours.cli);
    await_peer(entry, "lan", &ours);
    await_figure_at_least(&ours, "announced", 1);
    struct test_node newcomer = kubo_with("newcomer", "dhtclient");
    kubo_start(&newcomer);
    run_ok("%s swarm connect %s", newcomer.cli, far->address);
    cr_assert_str_eq(run_ok("%s --timeout 60s cat %s", newcomer.cli, our_cid), "ours");
    cr_assert_eq(finish(ours.pid, SIGTERM).status, 0);
    assert_contains(run_ok("%s routing findprovs %s", kubos[3].cli, our_cid), id_of_node(&ours));
}

Test(routing_interop, kubos_find_each_other_through_our_dht_server)
{
    const struct test_node ours = blockfetch_start("ours", "");
    struct test_node clients[2];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = kubo_with(sandbox_printf("kubo%zu", i), "dhtclient");
        kubo_start(&clients[i]);
        run_ok("%s swarm connect %s", clients[i].cli, ours.address);
        await_peer(&clients[i], "lan", &ours);
    }
    const char *cid = kubo_provide(&clients[0], "relayed");
    const char *name = kubo_publish(&clients[0], "self", cid);
    assert_contains(run_ok("%s routing findpeer %s", clients[1].cli, id_of_node(&clients[0])),
                    "/tcp/");
    cr_assert_str_eq(run_ok("%s --timeout 60s cat /ipns/%s", clients[1].cli, name), "relayed");
    cr_assert_str_eq(run_ok("%s cat /ipns/%s", ours.cli, name), "relayed");
    cr_assert_eq(finish(ours.pid, SIGTERM).status, 0);
}

Test(routing_interop, mdns_finds_kubo_and_kubo_finds_us)
{
    network_namespace_enter();
    network_namespace_add_address("192.168.77.1");
    struct test_node kubo = kubo_with("kubo", "none");
    run_ok("%s config --json Discovery.MDNS.Enabled true", kubo.cli);
    run_ok("%s config --json Addresses.Swarm '[\"/ip4/0.0.0.0/tcp/0\"]'", kubo.cli);
    const char *theirs = run_ok("echo theirs | %s add -Q", kubo.cli);
    kubo_start(&kubo);
    cr_assert_str_eq(run_ok("blockfetch --mdns true cat %s", theirs), "theirs");
    finish(kubo.pid, SIGTERM);

    const struct test_node ours = blockfetch_start("ours", "--mdns true");
    const char *cid = run_ok("echo ours | %s put -", ours.cli);
    cr_assert_str_eq(run_ok("blockfetch --mdns true cat %s", cid), "ours");

    // We dial neighbours too. With no way to reach it, only Kubo's reading of our answer is left.
    run_ok("%s config --json Addresses.Swarm '[\"/ip4/127.0.0.1/udp/0/webrtc-direct\"]'", kubo.cli);
    start("%s daemon >kubo.log 2>&1", kubo.cli);
    run_until_ok("%s peers | grep inbound", ours.cli);
    run_until_ok("grep -q 'Daemon is ready' kubo.log");
    // Kubo dialled while it was starting, perhaps before its Bitswap watched for connections.
    const char *found = run_ok("%s swarm peers | head -n 1", kubo.cli);
    run_ok("%s swarm disconnect %s && %s swarm connect %s", kubo.cli, found, kubo.cli, found);
    cr_assert_str_eq(run_ok("%s --timeout 60s cat %s", kubo.cli, cid), "ours");
    cr_assert_eq(finish(ours.pid, SIGTERM).status, 0);
}

Test(routing_interop, daemons_that_hear_each_other_by_mdns_connect)
{
    network_namespace_enter();
    network_namespace_add_address("192.168.77.1");
    const struct test_node one = blockfetch_start("one", "--mdns true");
    const struct test_node two = blockfetch_start("two", "--mdns true");
    run_until_ok("%s peers | grep $(%s id | sed -n 1p)", one.cli, two.cli);
    cr_assert_eq(finish(one.pid, SIGTERM).status, 0);
    cr_assert_eq(finish(two.pid, SIGTERM).status, 0);
}

Test(routing_interop, a_swarm_key_admits_its_holders_alone)
{
    struct test_node kubo = kubo_with("kubo", "dht");
    run_ok("printf '/key/swarm/psk/1.0.0/\\n/base16/\\n%%064d\\n' 7 > kubo/swarm.key");
    run_ok("mkdir -m 700 ours member && cp kubo/swarm.key ours && cp kubo/swarm.key member");
    kubo_start(&kubo);
    const char *by_dht = sandbox_printf("--bootstrap %s", kubo.address);
    const struct test_node ours = blockfetch_start("ours", by_dht);
    await_peer(&kubo, "lan", &ours);
    const char *theirs = kubo_provide(&kubo, "theirs");
    cr_assert_str_eq(run_ok("blockfetch --repo member %s cat %s", by_dht, theirs), "theirs");
    const char *cid = run_ok("echo ours | %s put -", ours.cli);
    cr_assert_str_eq(run_ok("%s --timeout 60s cat %s", kubo.cli, cid), "ours");
    run_failing(3, "no network", "blockfetch --repo outsider --timeout 2s %s cat %s", by_dht, cid);
}
