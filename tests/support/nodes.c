#include "tests/support/nodes.h"

#include <jansson.h>

struct test_node blockfetch_start(const char *repo, const char *options)
{
    struct test_node node = { .repo = repo, .cli = sandbox_printf("blockfetch --repo %s", repo) };
    const char *listen = strstr(options, "--listen") ? "" : "--listen /ip4/127.0.0.1/tcp/0";
    node.pid = start("%s daemon %s %s", node.cli, listen, options);
    const struct outcome ready = run("%s status --wait", node.cli);
    if (ready.status != 0)
        cr_assert_fail("the daemon did not start: %s\n%s", ready.err, finish(node.pid, 9).err);
    node.address = run_ok("%s id | sed -n 2p", node.cli);
    return node;
}

struct test_node kubo_init(const char *variable, const char *repo)
{
    const char *program = require_variable(variable);
    const struct test_node node = {
        .repo = repo,
        .cli = sandbox_printf("env IPFS_TELEMETRY=off IPFS_PATH=%s %s", repo, program),
    };
    run_ok("%s init --profile=test --empty-repo %s", node.cli,
           strcmp(variable, "GO_IPFS") == 0 ? "--algorithm=rsa" : "");
    return node;
}

void kubo_start(struct test_node *node)
{
    run_ok("rm -f %s/api %s/gateway", node->repo, node->repo);
    node->pid = start("%s daemon >%s.log 2>&1", node->cli, node->repo);
    run_until_ok("grep -q 'Daemon is ready' %s.log && test -s %s/api", node->repo, node->repo);
    node->address = run_until_ok(
        "%s id -f '<addrs>' | grep -m1 -E '^/(ip4/127.*|ip6/::1)/(tcp/[0-9]*|ws|quic-v1)/p2p/'",
        node->cli);
}

const char *kubo_gateway(const struct test_node *node)
{
    return run_until_ok("grep http %s/gateway", node->repo);
}

const char *daemon_gateway(const struct test_node *node)
{
    return run_ok("%s status --json | grep -o 'http://[0-9.:]*'", node->cli);
}

const char *id_of_node(const struct test_node *node)
{
    return strrchr(node->address, '/') + 1;
}

uint64_t status_figure(const struct test_node *node, const char *name)
{
    json_t *status = json_loads(run_ok("%s status --json", node->cli), 0, NULL);
    const json_t *figure = json_object_get(status, name);
    cr_assert(json_is_integer(figure), "status has no %s", name);
    const uint64_t value = (uint64_t)json_integer_value(figure);
    json_decref(status);
    return value;
}

void await_figure(const struct test_node *node, const char *name, uint64_t value)
{
    run_until_ok("%s status --json | grep -E '\"%s\": ?%ju[,}]'", node->cli, name, value);
}

void await_figure_at_least(const struct test_node *node, const char *name, uint64_t least)
{
    run_until_ok("test $(%s status --json | grep -oP '\"%s\": ?\\K[0-9]+') -ge %ju", node->cli,
                 name, least);
}

void await_idle(const struct test_node *node)
{
    run_until_ok("%s status --json | tee /dev/stderr | "
                 "grep -oP '\"(wants|claimed_bytes|peer_wants)\": ?0\\b' | wc -l | grep 3",
                 node->cli);
}
