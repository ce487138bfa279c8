// The APIs with their real clients, beside what a Kubo daemon answers them.
#include "tests/daemon/api/fixture.h"

static struct test_api api;
static struct test_node kubo;

static void start_both(void)
{
    kubo = kubo_init("KUBO", "kubo");
    run_ok("%s pin rm $(%s pin ls -q)", kubo.cli, kubo.cli); // an empty directory
    kubo_start(&kubo);
    api = api_start("repo", "");
    run_ok("mkdir -p tree/sub/empty 'tree/a b' many && echo hi >'tree/a b/c+d%%e é' && : "
           ">tree/nothing && "
           "ln -s sub/large tree/link && seq 1000 >small && chmod 4750 small && chmod 1700 "
           "tree/sub && "
           "(cd many && seq 300 | xargs touch)");
    write_random_file("tree/sub/large", 5 * MIB + 1, 1);
}

TestSuite(api_clients, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

// The script calls `ipfs`, and must print the same with either daemon.
static void assert_same(const char *script)
{
    const char *const clis[] = { kubo.cli, api_kubo_cli(&api) };
    for (size_t i = 0; i < COUNT_OF(clis); i++)
        run_ok("rm -rf out; ipfs() { %s \"$@\"; }; { %s; } >printed.%zu", clis[i], script, i);
    run_ok("test -s printed.0 && diff printed.0 printed.1");
}

Test(api_clients, kubos_command_adds_with_the_same_cids)
{
    start_both();
    assert_same("ipfs add -r tree many small; ipfs add -rw tree small; ipfs add <small; ipfs add "
                "-w <small; "
                "ipfs add -rn --cid-version 1 tree; ipfs add -r --pin=false --raw-leaves -s "
                "size-1000 --max-file-links 7 -Q tree; "
                "ipfs add -r --preserve-mode --preserve-mtime tree small; ipfs add -rw "
                "--preserve-mode tree; "
                "ipfs add -rw --mode 0640 --mtime 1000 --mtime-nsecs 5 tree; ipfs add --pin-name "
                "kept -p -q small 2>/dev/null; "
                "ipfs pin ls -t recursive --names | sort");
    assert_same("ipfs add -rn --trickle tree; ipfs add -rn --hash blake2b-256 -s buzhash tree; "
                "ipfs add -n -s rabin-1000-4000-8000 tree/sub/large; ipfs add -n -s size-1048576 "
                "tree/sub/large");
    run_ok("blockfetch gc && blockfetch fsck && blockfetch get $(blockfetch put -n tree) -o out "
           "&& " SAME_TREES "tree out");
    api_stop(&api);
}

Test(api_clients, kubos_command_reads_the_same)
{
    start_both();
    assert_same("t=$(ipfs add -rQ tree); s=$(ipfs add -Q --preserve-mode --preserve-mtime small); "
                "ipfs cat $t/sub/large | sha1sum; ipfs cat -o 3890 -l 9 $s $s | od -c; ipfs cat -o "
                "9999 $s; ipfs cat $t/nothing $t/link; "
                "printf '%s\\n' $s $s | ipfs cat | wc; ipfs cat $t 2>&1 || true; "
                "ipfs ls $t $t/sub; ipfs ls -s $t; ipfs ls $t/sub/large; ipfs ls "
                "--resolve-type=false --size=false $t; "
                "m=$(ipfs add -rQ --preserve-mode --preserve-mtime tree)/sub; ipfs ls -l $m; "
                "for p in $t $s $m $t/sub/large; do ipfs files stat /ipfs/$p; done; "
                "ipfs get $t -o out >/dev/null 2>&1; " SAME_TREES
                "tree out; find out ! -type l -mtime +1; "
                "ipfs refs $t; ipfs refs -r $t; ipfs refs -ru $t $t/sub; ipfs resolve "
                "/ipfs/$t/sub; ipfs block stat $t/sub; "
                "ipfs block get $t | sha1sum; ipfs dag export $t | sha1sum; ipfs dag get $t; ipfs "
                "dag stat -p=false $t $t/sub");
    api_stop(&api);
}

Test(api_clients, kubos_command_puts_the_same_blocks)
{
    start_both();
    run_ok("cat >node.json <<'END'\n{\"long "
           "key\":[1,-1,24,-257,65536,4294967296,1.5,1e21,1e-7,0.000001,100.0,1.25e20,true,null],"
           "\"z\":{\"/\":{\"bytes\":\"AAE\"}},\"text\":\"é<\\n\\u0001\\u2028\\\"\",\"link\":{\"/"
           "\":\"bafkqaaa\"},\"\":{}}\nEND");
    assert_same("ipfs block put small node.json; ipfs block put --mhtype sha3-512 --cid-codec json "
                "node.json; "
                "ipfs block put --mhlen 20 --pin small; c=$(ipfs dag put --pin node.json); echo "
                "$c; ipfs dag get $c; ipfs dag get $c/z; "
                "ipfs dag put --store-codec dag-json --hash blake2b-256 node.json; ipfs dag "
                "resolve $c/z; ipfs dag resolve $c/link; "
                "ipfs dag get --output-codec dag-cbor $c | ipfs dag put --input-codec dag-cbor; "
                "t=$(blockfetch --repo other put tree); blockfetch --repo other car export $t "
                ">car; ipfs dag import --stats car; "
                "ipfs block get $t | ipfs block put --format v0; ipfs block get $t | ipfs dag put "
                "--input-codec dag-pb --store-codec dag-pb; "
                "ipfs pin ls -t recursive | sort");
    api_stop(&api);
}

Test(api_clients, kubos_command_sees_the_same_pins)
{
    start_both();
    assert_same(
        "t=$(ipfs add -rQ --pin=false tree); s=$(ipfs add -Q --pin=false small); ipfs pin add "
        "--name mine $t; "
        "ipfs pin add $t/sub; ipfs pin ls | sort; ipfs pin ls -s -t indirect | sort; ipfs pin ls "
        "-n min; ipfs pin rm $t/sub; "
        "ipfs pin ls $t $t/sub/large | sort; ipfs pin ls $s 2>&1 || true; ipfs pin rm $s 2>&1 || "
        "true; "
        "ipfs pin update $t $s; ipfs pin ls --names; ipfs repo gc >/dev/null; ipfs cat $s | wc; "
        "! ipfs --offline block stat $t 2>/dev/null");
    cr_assert_str_eq(run_ok("%s id -f '<id>'", api_kubo_cli(&api)), id_of_node(&api.node));
    run_ok("%s swarm connect $(%s id -f '<addrs>')", api_kubo_cli(&api), kubo.cli);
    cr_assert_str_eq(run_ok("%s swarm peers", api_kubo_cli(&api)), kubo.address);
    api_stop(&api);
}

Test(api_clients, kubos_command_publishes_and_resolves_a_name)
{
    api = api_start("repo", "");
    const char *ipfs = api_kubo_cli(&api);
    const char *cid = run_ok("mkdir tree && echo hello >tree/file && %s add -rQ tree", ipfs);
    const char *name = run_ok("%s name publish -Q --ttl 1m %s", ipfs, cid);
    cr_assert_str_eq(run_ok("%s name resolve", ipfs), sandbox_printf("/ipfs/%s", cid));
    cr_assert_str_eq(run_ok("%s cat /ipns/%s/file", ipfs, name), "hello");
    const char *other = run_ok("%s name publish -Q --key other /ipfs/%s/file", ipfs, cid);
    cr_assert_str_eq(run_ok("%s name resolve %s", ipfs, other),
                     sandbox_printf("/ipfs/%s/file", cid));
    run_failing(1, "no entry named", "%s name publish %s/absent", ipfs, cid);
    api_stop(&api);
}

Test(api_clients, kubos_command_finds_a_unix_socket_by_the_repository)
{
    const char *program = require_variable("KUBO");
    blockfetch_start("repo", "--api /unix$PWD/socket");
    cr_assert_str_eq(
        run_ok("export IPFS_PATH=repo; echo hello | %s add -q | %s cat", program, program),
        "hello");
}

Test(api_clients, the_javascript_client_gets_the_same_answers)
{
    const char *node = require_variable("HELIA_NODE");
    start_both();
    run_ok("ln -s \"$RPC_CLIENT_DIR/node_modules\" . && cp "
           "\"$SOURCE_DIR/tests/interop/rpc_client/calls.mjs\" .");
    run_ok("%s calls.mjs $(cat kubo/api) >printed.0 && %s calls.mjs %s %s >printed.1 2>late && "
           "diff printed.0 printed.1",
           node, node, api.address, api.token);
    assert_contains(run_ok("cat late"), "a file that lacks a block: failed");
    api_stop(&api);
}

Test(api_clients, kubo_pins_remotely_and_pages_through_the_requests)
{
    start_both();
    const char *remote = sandbox_printf("%s pin remote", kubo.cli);
    run_ok("%s service add ours %s %s", remote, api.url, api.token);
    const char *cid = run_ok("%s add -rQ tree", kubo.cli);
    assert_contains(run_ok("%s add --service ours --name tree %s", remote, cid), "pinned");
    run_ok("blockfetch gc && blockfetch get --offline %s -o out && " SAME_TREES "tree out", cid);
    run_ok("for i in $(seq 24); do %s; done",
           api_curl(&api, sandbox_printf("-f -d '{\"cid\":\"%s\",\"name\":\"copy'$i'\"}'", cid),
                    "/pins"));
    run_until_ok("%s service ls --stat | grep 0/0/25/0", remote);
    cr_assert_str_eq(run_ok("%s ls --service ours | cut -f3 | xargs", remote),
                     run_ok("echo copy{24..1} tree"));
    run_ok("%s rm --service ours --name tree", remote);
    cr_assert_eq(status_figure(&api.node, "pins"), 24);
    run_ok("%s rm --service ours --force", remote);
    cr_assert_eq(status_figure(&api.node, "pins"), 0);
    api_stop(&api);
}
