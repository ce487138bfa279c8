// The requests that IPFS Cluster's connector makes, as its source has them, and what it looks for
// in the answers.
#include "tests/daemon/api/fixture.h"

#include <jansson.h>

TestSuite(api_cluster, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static void assert_not_pinned(const struct test_api *api, const char *cid, const char *type)
{
    cr_assert_str_eq(
        string_in(api_post(api, 500, "", "pin/ls?stream=true&arg=%s&type=%s", cid, type),
                  "Message"),
        sandbox_printf("path '%s' is not pinned", cid));
}

static void assert_pinned(const struct test_api *api, const char *cid, const char *type)
{
    cr_assert_str_eq(api_post(api, 200, "", "pin/ls?stream=true&arg=%s&type=%s", cid, type),
                     sandbox_printf("{\"Cid\":\"%s\",\"Type\":\"%s\"}", cid, type));
}

Test(api_cluster, a_peer_joins_pins_updates_and_unpins)
{
    const struct test_node other = blockfetch_start("other", "");
    const struct test_api api = api_start("repo", "--api-auth none --cache-size 1MiB");
    run_ok("mkdir tree && seq 200000 >tree/file");
    const char *old = run_ok("%s put tree", other.cli);
    const char *new = run_ok("echo more >tree/more && %s put tree", other.cli);

    cr_assert_str_eq(string_in(api_post(&api, 200, "", "id"), "ID"), id_of_node(&api.node));
    json_t *repo = json_loads(api_post(&api, 200, "", "repo/stat?size-only=true"), 0, NULL);
    cr_assert_gt(json_integer_value(json_object_get(repo, "StorageMax")),
                 json_integer_value(json_object_get(repo, "RepoSize")) + (json_int_t)MIB);
    json_decref(repo);
    cr_assert_str_eq(api_post(&api, 200, "", "swarm/peers"), "{\"Peers\":null}");
    api_post(&api, 500, "", "swarm/connect?arg=/ip4/127.0.0.1/tcp/1/p2p/%s", id_of_node(&other));
    api_post(&api, 200, "", "swarm/connect?arg=%s", other.address);
    cr_assert_str_eq(string_in(api_post(&api, 200, "", "swarm/peers"), "Peer"), id_of_node(&other));

    assert_not_pinned(&api, old, "recursive");
    const char *answer =
        api_post(&api, 200, "", "pin/add?arg=%s&recursive=true&progress=true&max-depth=2", old);
    assert_contains(answer, "{\"Progress\":7,");
    assert_contains(answer, sandbox_printf("}\n{\"Pins\":[\"%s\"]}", old));
    assert_pinned(&api, old, "recursive");
    assert_not_pinned(&api, old, "direct");
    cr_assert_str_eq(api_post(&api, 200, "", "pin/update?arg=%s&arg=%s&unpin=false", old, new),
                     sandbox_printf("{\"Pins\":[\"%s\",\"%s\"]}", old, new));
    assert_pinned(&api, old, "recursive");
    cr_assert_str_eq(string_in(api_post(&api, 200, "", "resolve?arg=/ipfs/%s/more", new), "Path"),
                     sandbox_printf("/ipfs/%s", run_ok("blockfetch put -n tree/more")));

    api_post(&api, 200, "", "pin/rm?arg=%s", old);
    cr_assert_str_eq(string_in(api_post(&api, 500, "", "pin/rm?arg=%s", old), "Message"),
                     "not pinned or pinned indirectly");
    cr_assert_str_eq(api_post(&api, 200, "", "pin/ls?stream=true&type=recursive"),
                     sandbox_printf("{\"Cid\":\"%s\",\"Type\":\"recursive\"}", new));
    const char *removed = string_in(api_post(&api, 200, "", "repo/gc?stream-errors=true"), "/");
    cr_assert_str_eq(
        removed, run_ok("%s block get %s | blockfetch --repo scratch block put", other.cli, old));
    run_ok("blockfetch get --offline %s -o out && diff -r tree out", new);
    api_stop(&api);
}

// It takes any clean end of a 200 for success.
Test(api_cluster, a_pin_that_fails_after_its_progress_does_not_end_cleanly)
{
    const struct test_node empty = blockfetch_start("empty", "");
    const struct test_api api =
        api_start("repo", sandbox_printf("--timeout 3s --peer %s", empty.address));
    const struct outcome outcome =
        run_failing(18, "transfer closed", "%s",
                    api_curl(&api, "-X POST",
                             "/api/v0/pin/add?arg=" ABSENT_CID "&recursive=true&progress=true"));
    assert_contains(outcome.out, "{\"Progress\":0,");
    assert_contains(outcome.out, "\"Type\":\"error\"");
    assert_not_pinned(&api, ABSENT_CID, "recursive");
    api_post(&api, 500, "", "pin/update?arg=" ABSENT_CID "&arg=" ABSENT_CID "&unpin=false");
    api_stop(&api);
}

Test(api_cluster, blocks_that_it_puts_outlast_the_caches_bound_until_they_are_pinned)
{
    const struct test_api api = api_start("repo", "--offline --cache-size 256KiB");
    write_random_file("file", 3 * MIB, 1);
    const char *cid = run_ok("blockfetch --repo whole put file --raw-leaves --cid-version 1");
    run_ok("split -b 256K file block. && blockfetch --repo whole block get %s >block.root", cid);
    // The root comes under the codec of the first block.
    const char *put =
        "block/put?cid-codec=raw&mhtype=sha2-256&mhlen=32&pin=false&allow-big-block=true";
    const char *answer = api_post(&api, 200, "$(printf -- '-F f=@%s ' block.*)", "%s", put);
    cr_assert_str_eq(string_in(answer, "Key"),
                     run_ok("blockfetch put -n --cid-version 1 block.aa"));
    run_ok("head -c 200K /dev/zero | blockfetch block put");
    api_post(&api, 200, "", "pin/add?arg=%s&recursive=true&progress=true", cid);
    run_ok("blockfetch cat %s | cmp - file", cid);

    api_post(&api, 200, "", "pin/rm?arg=%s", cid);
    run_ok("blockfetch gc");
    await_figure(&api.node, "blocks", 0);
    api_stop(&api);
}

Test(api_cluster, a_direct_pin_keeps_one_block)
{
    const struct test_node other = blockfetch_start("other", "");
    const struct test_api api = api_start("repo", sandbox_printf("--peer %s", other.address));
    const char *cid = run_ok("seq 200000 | %s put -", other.cli);
    api_post(&api, 200, "", "pin/add?arg=%s&recursive=false&progress=true", cid);
    assert_pinned(&api, cid, "direct");
    assert_not_pinned(&api, cid, "recursive");
    api_post(&api, 200, "", "repo/gc");
    cr_assert_eq(status_figure(&api.node, "blocks"), 1);
    api_post(&api, 200, "", "pin/add?arg=%s", cid);
    assert_pinned(&api, cid, "recursive");
    api_post(&api, 500, "", "pin/add?arg=%s&recursive=false", cid);
    api_post(&api, 500, "", "pin/rm?arg=%s&recursive=false", cid);
    api_post(&api, 200, "", "pin/rm?arg=%s", cid);
    cr_assert_eq(status_figure(&api.node, "pins"), 0);
    api_stop(&api);
}
