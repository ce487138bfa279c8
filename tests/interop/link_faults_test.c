// Downloads over a veth pair that is slow, or fails for a while. The sources are at 10.9.0.1, in a
// network namespace of their own; the test and its commands are at 10.9.0.2.
#include "tests/support/network_namespace.h"
#include "tests/support/nodes.h"

#include <stdlib.h>

#define GATEWAY "http://10.9.0.1:8080"

static const char *far; // runs a command on the sources' side

static void set_up(void)
{
    sandbox_enter();
    setenv("no_proxy", "*", true);
}

TestSuite(link_faults, .init = set_up, .fini = sandbox_leave, .timeout = 120);

static void make_link(const char *rate)
{
    network_namespace_enter();
    const pid_t holder = start("unshare -n sh -c 'touch apart && exec sleep 600'");
    run_until_ok("test -e apart");
    far = sandbox_printf("nsenter -t %d -n", holder);
    run_ok("ip link add name near type veth peer name far netns %d", holder);
    run_ok("ip addr add 10.9.0.2/24 dev near && ip link set near up");
    run_ok("%s sh -ec 'ip addr add 10.9.0.1/24 dev far; ip link set far gso_max_segs 1 up; "
           "ip link set lo up; tc qdisc add dev far root tbf rate %s burst 8k latency 200ms'",
           far, rate);
}

static void lift_rate_limit(void)
{
    run_ok("%s tc qdisc del dev far root", far);
}

// Returns the option that names it as a peer.
static const char *start_seeder(void)
{
    start("%s blockfetch daemon --listen /ip4/10.9.0.1/tcp/4101 --http 10.9.0.1:8080", far);
    run_ok("%s blockfetch status --wait", far);
    return run_ok("echo --peer $(%s blockfetch id | sed -n 2p)", far);
}

static const char *start_kubo(void)
{
    const struct test_node kubo = kubo_init("KUBO", "kubo");
    run_ok("%s config --json Addresses.Swarm '[\"/ip4/10.9.0.1/tcp/4001\"]'", kubo.cli);
    run_ok("%s add -Q file", kubo.cli);
    const char *id = run_ok("%s config Identity.PeerID", kubo.cli);
    start("%s %s daemon >kubo.log 2>&1", far, kubo.cli);
    run_until_ok("grep -q 'Daemon is ready' kubo.log");
    return sandbox_printf("--peer /ip4/10.9.0.1/tcp/4001/p2p/%s", id);
}

static pid_t start_get(size_t number, const char *cid, const char *options)
{
    return start("blockfetch --repo repo%zu get %s -o out%zu --json %s 2>log%zu", number, cid,
                 number, options, number);
}

static void assert_got(size_t number, pid_t get)
{
    cr_assert_eq(finish(get, 0).status, 0, "%s", run_ok("tail -n 3 log%zu", number));
    run_ok("cmp file out%zu", number);
}

// No packet says that the old connections are over, and the lookup timeout is the default.
Test(link_faults, downloads_of_every_kind_go_on_after_a_change_of_address)
{
    write_random_file("file", 8 * MIB, 1);
    const char *cid = run_ok("blockfetch put file");
    make_link("16mbit");
    const char *const sources[] = { start_seeder(), start_kubo(), "--gateway " GATEWAY };
    pid_t gets[COUNT_OF(sources)];
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        gets[i] = start_get(i, cid, sources[i]);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        run_until_ok("grep -q '\"bytes\":[1-9]' log%zu", i);
    run_ok("ip addr del 10.9.0.2/24 dev near && ip addr add 10.9.0.3/24 dev near");
    lift_rate_limit();
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_got(i, gets[i]);
}

// Each block takes longer than the timeout.
Test(link_faults, a_slow_link_delivers_large_blocks)
{
    write_random_file("file", MIB + 1, 2);
    const char *cid = run_ok("blockfetch put --chunker size-1048576 file");
    make_link("3mbit");
    const char *const sources[] = { start_seeder(), "--gateway " GATEWAY };
    pid_t gets[COUNT_OF(sources)];
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        gets[i] = start_get(i, cid, sandbox_printf("--timeout 3s %s", sources[i]));
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_got(i, gets[i]);
}
