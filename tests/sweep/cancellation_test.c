// A source holds back its Nth answer, and whoever waits for it gives up there, for each N. The
// daemon must be left with nothing of the attempt, and must then do the same work in full.
#include "blockstore/ipld/cid.h"
#include "tests/support/http_server.h"
#include "tests/support/memory_blocks.h"
#include "tests/support/nodes.h"

#include <signal.h>
#include <unistd.h>

static struct {
    struct memory_blocks *blocks;
    struct http_server *server;
    atomic_int answers_left;
} source;

static struct test_node node;
static const char *root;

static void serve(void *context, struct http_call *call)
{
    (void)context;
    const char *name = call->target + strlen("/ipfs/");
    struct cid cid;
    struct error error;
    if (source.answers_left-- <= 0 || !cid_parse(view_of(name, strcspn(name, "?")), &cid, &error))
        return;
    http_reply(call, 200, "", memory_blocks_find(source.blocks, &cid)->data);
}

static void set_up(void)
{
    sandbox_enter();
    run_ok("mkdir -p tree/inner && echo small >tree/inner/small");
    write_random_file("tree/large", 600 * KIB, 1);
    root = run_ok("blockfetch --repo origin put tree --cid-version 1 --chunker size-262144");
    run_ok("blockfetch --repo origin car export %s -o tree.car", root);
    source.blocks = memory_blocks_new(1);
    memory_blocks_load_car(source.blocks, "tree.car");
    source.server = http_server_start((struct http_server_options){ .script = serve });
    node = blockfetch_start("repo", sandbox_printf("--http 127.0.0.1:0 --timeout 1h --gateway %s",
                                                   http_server_url(source.server)));
    setenv("URL", sandbox_printf("%s/ipfs/%s", daemon_gateway(&node), root), 1);
    setenv("ROOT", root, 1);
}

static void tear_down(void)
{
    http_server_stop(source.server);
    memory_blocks_free(source.blocks);
    sandbox_leave();
}

TestSuite(cancellation, .init = set_up, .fini = tear_down, .timeout = 120);

static void await_held_request(void)
{
    while (source.answers_left >= 0)
        usleep(1000);
}

// `undo` cancels the command's work; if it is NULL, a signal does.
static void sweep(const char *command, const char *undo, const char *check)
{
    for (int step = 0; step < (int)memory_blocks_count(source.blocks); step++) {
        source.answers_left = step;
        const pid_t pid = start("BLOCKFETCH_TIMEOUT=1h %s", command);
        await_held_request();
        if (undo != NULL)
            run_ok("%s", undo);
        finish(pid, undo != NULL ? 0 : step % 2 == 0 ? SIGKILL : SIGTERM);
        await_idle(&node);
        run_ok("rm -rf copy .copy.* && blockfetch gc");
        cr_assert_eq(status_figure(&node, "blocks"), 0, "after %d answers", step);
    }
    source.answers_left = INT32_MAX;
    run_ok("%s && %s && blockfetch fsck", command, check);
    // Its exit is when leaks show.
    const struct outcome end = finish(node.pid, SIGTERM);
    cr_assert_eq(end.status, 0, "%s", end.err);
}

#define IS_STORED "blockfetch get $ROOT --offline -o copy && " SAME_TREES "tree copy"

Test(cancellation, at_each_step_of_a_get)
{
    sweep("blockfetch get $ROOT -o copy", NULL, SAME_TREES "tree copy");
}

Test(cancellation, at_each_step_of_a_pin)
{
    sweep("blockfetch pin add $ROOT", NULL, "blockfetch gc && " IS_STORED);
}

Test(cancellation, at_each_step_of_a_job)
{
    sweep("blockfetch pin add $ROOT --background >job",
          "until [ -s job ]; do sleep 0.01; done; blockfetch jobs cancel $(<job) && rm job",
          "blockfetch jobs wait $(<job) && " IS_STORED);
}

Test(cancellation, at_each_step_of_a_gateway_archive)
{
    sweep("curl -sSf --noproxy '*' $URL?format=tar -o tree.tar", NULL,
          "tar -xf tree.tar && " SAME_TREES "tree $ROOT");
}

Test(cancellation, at_each_step_of_a_gateway_car)
{
    sweep("curl -sSf --noproxy '*' $URL?format=car -o copy.car", NULL, IS_STORED);
}
