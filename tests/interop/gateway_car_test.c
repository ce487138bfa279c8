// CAR requests to Kubo's gateway and ours, through a proxy that counts them and can spoil them.
#include "tests/support/nodes.h"

#include <signal.h>
#include <stdlib.h>

enum { FILES = 600, TREE_BYTES = FILES * 2000 };

static void make_tree(void)
{
    sandbox_enter();
    run_ok("mkdir -p tree/d{0..2} && for n in $(seq %d); do printf 'line %%1995d' $n "
           ">tree/d$((n %% 3))/f$n; done",
           FILES);
}

TestSuite(gateway_car, .init = make_tree, .fini = sandbox_leave, .timeout = 240);

struct gateway_traffic {
    unsigned long cars, blocks, bytes;
};

// Each fetch has a repository of its own.
static struct gateway_traffic fetch(const char *gateway, const char *fault, const char *command)
{
    static unsigned count;
    const pid_t proxy = start("python3 $SOURCE_DIR/tests/interop/faulty_gateway.py %s %s >log%u",
                              gateway, fault, ++count);
    const char *url = run_until_ok("grep http log%u", count);
    run_ok("blockfetch --repo repo%u --gateway %s %s", count, url, command);
    finish(proxy, SIGKILL);
    char *rest = (char *)run_ok("awk '{ n[$1]++; bytes += $2 } END { print n[\"car\"] + 0, "
                                "n[\"raw\"] + 0, bytes + 0 }' log%u",
                                count);
    struct gateway_traffic traffic;
    traffic.cars = strtoul(rest, &rest, 10);
    traffic.blocks = strtoul(rest, &rest, 10);
    traffic.bytes = strtoul(rest, &rest, 10);
    return traffic;
}

static struct gateway_traffic get_tree(const char *gateway, const char *fault, const char *root)
{
    const struct gateway_traffic traffic =
        fetch(gateway, fault, sandbox_printf("get %s -o out", root));
    run_ok(SAME_TREES "tree out && rm -r out");
    return traffic;
}

static void assert_mostly_cars(struct gateway_traffic traffic)
{
    cr_assert_gt(traffic.cars, 0);
    cr_assert_lt(traffic.cars + traffic.blocks, FILES * 2 / 3);
    cr_assert_lt(traffic.bytes, TREE_BYTES * 4 / 3);
}

Test(gateway_car, small_files_come_from_kubo_in_cars_whatever_their_layout)
{
    struct test_node kubo = kubo_init("KUBO", "kubo");
    const char *roots[] = { run_ok("%s add -Qr tree", kubo.cli),
                            run_ok("%s add -Qr --cid-version 1 tree", kubo.cli) };
    kubo_start(&kubo);
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        assert_mostly_cars(get_tree(kubo_gateway(&kubo), "none", roots[i]));
}

static const char *serve_tree(const char **root)
{
    const struct test_node node = blockfetch_start("server", "--http 127.0.0.1:0");
    *root = run_ok("%s put --cid-version 1 tree", node.cli);
    return daemon_gateway(&node);
}

Test(gateway_car, ours_gives_cars_and_a_proxy_may_compress_them)
{
    const char *root = NULL;
    const char *gateway = serve_tree(&root);
    assert_mostly_cars(fetch(gateway, "none", sandbox_printf("pin add %s", root)));
    cr_assert_lt(get_tree(gateway, "gzip", root).bytes, TREE_BYTES / 5);
}

Test(gateway_car, a_car_that_fails_in_any_way_is_the_last_and_blocks_follow)
{
    static const char *const faults[] = { "406", "429", "lie", "junk", "cut", "stall" };
    const char *root = NULL;
    run_ok("rm -r tree/d[12] tree/d0/f???");
    const char *gateway = serve_tree(&root);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        cr_assert_eq(get_tree(gateway, faults[i], root).cars, 1, "%s", faults[i]);
}

Test(gateway_car, nothing_needless_is_fetched)
{
    const char *root = NULL;
    write_random_file("tree/d0/large", 3 * MIB, 1);
    const char *gateway = serve_tree(&root);
    const char *const commands[] = {
        sandbox_printf("get %s -o some --include 'f*[0-2]'", root),
        sandbox_printf("cat %s/d0/large --length 10", root),
        sandbox_printf("get %s/d1 -o slowly --download-rate 1MiB", root),
        sandbox_printf("get %s/d0 -o large", root),
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        cr_assert_eq(fetch(gateway, "none", commands[i]).cars, 0, "%s", commands[i]);
    run_ok("cp -r tree old && rm old/d?/f*[0-2]");
    const struct gateway_traffic update =
        fetch(gateway, "none", sandbox_printf("get %s -o old --update", root));
    cr_assert_lt(update.bytes, TREE_BYTES / 2);
    run_ok(SAME_TREES "tree old");
}
