// `put` against Kubo's `ipfs add`, and `car import` against its `ipfs dag import`.
#include "runtime/base/memory.h"
#include "tests/support/fixtures.h"
#include "tests/support/nodes.h"
#include "tests/support/random.h"

#include <sys/stat.h>
#include <unistd.h>

TestSuite(import_interop, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

#define V0 "unixfs-v0-2015"
#define V1 "unixfs-v1-2025"

static struct test_node kubo;
static const char *profile;

static void use_profile(const char *name)
{
    profile = name;
    kubo = kubo_init("KUBO", name != NULL ? name : "kubo");
    if (name != NULL)
        run_ok("%s config profile apply %s", kubo.cli, name);
}

static const char *put_command(void)
{
    return profile != NULL ? sandbox_printf("blockfetch put --profile %s", profile)
                           : "blockfetch put";
}

static void assert_same_cid_as(const char *ours, const char *kubos)
{
    const char *expected = run_ok("%s add -r -Q %s", kubo.cli, kubos);
    const char *actual = run_ok("%s --hash-only %s", put_command(), ours);
    cr_assert_str_eq(actual, expected, "%s %s", put_command(), ours);
}

static void assert_same_cid(const char *arguments)
{
    assert_same_cid_as(arguments, arguments);
}

static void check_sizes(uint64_t chunk)
{
    const uint64_t node = 174 * (256 * KIB);
    const uint64_t sizes[] = {
        77 * MIB, node + 1, node, node - 1, chunk + 1, chunk, chunk - 1, 1, 0
    };
    write_random_file("f", sizes[0], 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        cr_assert_eq(truncate("f", (off_t)sizes[i]), 0);
        assert_same_cid("f");
    }
}

Test(import_interop, files_of_every_boundary_size_by_default)
{
    use_profile(NULL);
    check_sizes(256 * KIB);
}

Test(import_interop, files_of_every_boundary_size_in_the_2025_profile)
{
    use_profile(V1);
    check_sizes(MIB);
}

// Zeroes cut Rabin chunks at their least size, and another repeated byte at their greatest.
static void make_mixed_file(void)
{
    write_random_file("noise", 3 * MIB, 3);
    run_ok(
        "{ cat noise; head -c 700000 /dev/zero; seq 200000; head -c 1200000 /dev/zero | tr '\\0' x;"
        " cat noise; } >f");
}

Test(import_interop, chunks_cut_by_content_are_those_of_kubo)
{
    static const char *const chunkers[] = {
        "buzhash",     "rabin",         "rabin-65535",
        "rabin-65536", "rabin-1397931", "rabin-min:999-avg:4096-max:2096896",
    };
    static const size_t sizes[] = { 524289, 524288, 393217, 393216, 131073, 131072,
                                    131071, 87382,  87381,  1,      0 };
    use_profile(NULL);
    make_mixed_file();
    run_ok("mkdir d; head -c 30000 f >small");
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        run_ok("n=%zu; head -c $n f >d/noise-$n; head -c $n /dev/zero >d/zero-$n;"
               "tr '\\0' x <d/zero-$n >d/x-$n",
               sizes[i]);
    run_ok("mv f d");
    for (size_t i = 0; i < COUNT_OF(chunkers); i++)
        assert_same_cid(sandbox_printf("--chunker=%s d", chunkers[i]));
    assert_same_cid("--chunker=rabin-48 small");
    assert_same_cid("--chunker=rabin-16-17-18 --trickle - <small");
    use_profile(V1);
    assert_same_cid("--chunker=buzhash d");
    assert_same_cid("--chunker=rabin --trickle d");
}

// A depth is full at 174 leaves, at five times that, at 25 times, and so on.
Test(import_interop, trickle_dags_of_every_depth_are_those_of_kubo)
{
    write_random_file("f", 30000, 1);
    run_ok("mkdir d; for n in 0 1 2 174 175 348 349 870 871 1024 1025 1741 4350 4351 5121; do"
           " head -c $n f >d/$n; done");
    use_profile(NULL);
    assert_same_cid("--trickle --chunker=size-1 d");
    assert_same_cid("--trickle --raw-leaves d");
    assert_same_cid("--trickle --preserve-mode --preserve-mtime d");
    use_profile(V1);
    assert_same_cid("--trickle --chunker=size-1 d");
}

Test(import_interop, every_shard_has_the_chosen_hash)
{
    use_profile(NULL);
    run_ok("mkdir d; cd d; seq -f %%0200g 1200 | xargs touch");
    assert_same_cid("--hash=blake3 d");
}

Test(import_interop, verify_and_update_know_the_leaves_of_any_layout_and_hash)
{
    static const char *const options[] = { "--chunker=buzhash --trickle",
                                           "--chunker=rabin --hash=blake3",
                                           "--trickle --hash=keccak-256 --raw-leaves=false" };
    make_mixed_file();
    const struct test_node seeder = blockfetch_start("seeder", "");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *cid = run_ok("%s put %s f", seeder.cli, options[i]);
        const char *ref = sandbox_printf("--repo repo-%zu --peer %s %s", i, seeder.address, cid);
        const uint64_t served_before = status_figure(&seeder, "served_bytes");
        run_ok("blockfetch verify %s f; cp f copy; printf changed | dd of=copy bs=1 seek=5000000 "
               "conv=notrunc",
               ref);
        run_failing(4, "", "blockfetch verify %s copy", ref);
        run_ok("blockfetch get --update %s -o copy; cmp f copy", ref);
        cr_assert_lt(status_figure(&seeder, "served_bytes") - served_before, 2 * MIB, "%s",
                     options[i]);
    }
}

static void make_sample_tree(void)
{
    run_ok("mkdir -p d/{empty,sub/deep,.hid} && echo text | tee d/{a,B,é,.dot,sub/x.tmp,.hid/y} && "
           ": > d/nothing && ln -s a d/link && ln -s /absent d/sub/dangling && ln -s d to-d");
    write_random_file("d/sub/large", 2 * MIB + 5, 2);
    run_ok("chmod 4751 d/a && chmod 1770 d/sub && touch -d @0 d/B && touch -d @-5.25 d/é && "
           "touch -d @1700000000 d/sub");
}

Test(import_interop, each_option_means_what_it_means_to_kubo)
{
    static const char *const shared[] = {
        "d",
        "--hidden d",
        "--cid-version=1 d",
        "--cid-version=1 --raw-leaves=false d",
        "--raw-leaves d",
        "--chunker=size-1000 d",
        "--chunker=size-2096896 d",
        "--hash=blake3 -w d",
        "--hash=blake2b-256 --raw-leaves=false d",
        "--hash=sha2-512 --preserve-mtime d",
        "--hash=sha2-256 d",
        "--preserve-mode d",
        "--preserve-mtime d",
        "--preserve-mode --preserve-mtime --cid-version=1 -w d",
        "--preserve-mode --preserve-mtime - < d/a",
        "-w d/",
        "-w d/sub/..",
        "-w d/.dot",
        "-w - < d/a",
    };
    use_profile(NULL);
    make_sample_tree();
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        assert_same_cid(shared[i]);
    assert_same_cid_as("--dereference-symlinks=false d/link", "d/link");
    assert_same_cid_as("--dereference-symlinks=false -w to-d", "-w to-d");
    assert_same_cid_as("to-d/", "d");
    run_ok("mkdir -p l/in && ln -s ../d/a l/file && ln -s file l/again && ln -s ../../d/sub/deep "
           "l/in && ln -s absent l/.gone && ln -s l to-l");
    static const char *const followed[] = { "l", "-w to-l", "-w l/again",
                                            "--preserve-mode --preserve-mtime l" };
    for (size_t i = 0; i < COUNT_OF(followed); i++)
        assert_same_cid(sandbox_printf("--dereference-symlinks %s", followed[i]));
    assert_same_cid_as("--exclude '*.tmp' --exclude deep d", "--ignore '*.tmp' --ignore deep d");

    use_profile(V0);
    assert_same_cid("--cid-version=1 d");
    assert_same_cid("--cid-version=1 --hash=blake3 d");
    use_profile(V1);
    assert_same_cid("--cid-version=0 d");
    assert_same_cid("--hash=sha3-256 d");
    assert_same_cid("--chunker=size-1000 -w d");
    assert_same_cid_as("--preserve-mtime d", "--preserve-mtime --raw-leaves=false d");
}

Test(import_interop, three_levels_of_file_nodes)
{
    use_profile(NULL);
    write_random_file("f", 174 * 174 + 1, 3);
    assert_same_cid("--chunker=size-1 --preserve-mode f");
}

static const char *random_name(struct random *random, unsigned serial, size_t length)
{
    static const char *const pieces[] = { "a", "Z", "0", ".", " ", "-", "%", "+", "\"", "é", "🍤" };
    struct buffer name = { 0 };
    while (name.length < length)
        buffer_append(&name, view_of_string(pieces[random_below(random, COUNT_OF(pieces))]));
    const char *text = sandbox_printf("%s%u", buffer_string(&name), serial);
    buffer_fini(&name);
    return text;
}

// Enough long names to need sharding, with hidden ones left out too.
static void make_wide_directory(const char *path, struct random *random)
{
    cr_assert_eq(mkdir(path, 0755), 0);
    for (unsigned i = 0; i < 1200; i++) {
        const char *name = sandbox_printf("%s/%s", path, random_name(random, i, 230));
        cr_assert_eq(i % 100 == 0 ? mkdir(name, 0755) : symlink("target", name), 0);
    }
}

static void make_random_tree(const char *path, struct random *random, unsigned depth)
{
    cr_assert_eq(mkdir(path, 0700 | (mode_t)random_below(random, 0100)), 0);
    const uint64_t count = random_below(random, 4 * depth + 1) + depth;
    for (unsigned i = 0; i < count; i++) {
        const char *child =
            sandbox_printf("%s/%s", path, random_name(random, i, random_below(random, 12)));
        const uint64_t kind = random_below(random, 10);
        if (kind < 3 && depth > 0)
            make_random_tree(child, random, depth - 1);
        else if (kind == 3)
            cr_assert_eq(symlink(random_name(random, i, 5), child), 0);
        else
            write_random_file(child, random_below(random, 1ULL << random_below(random, 22)),
                              random_below(random, 4));
    }
}

static void check_random_tree(uint64_t seed, bool wide, const char *options)
{
    struct random random = { seed };
    const char *tree = sandbox_printf("seed-%lu", seed);
    make_random_tree(tree, &random, 3);
    if (wide)
        make_wide_directory(sandbox_printf("%s/wide", tree), &random);
    assert_same_cid(sandbox_printf("%s %s", options, tree));
}

Test(import_interop, random_trees_get_kubos_cid)
{
    use_profile(NULL);
    check_random_tree(1, true, "--preserve-mode --preserve-mtime");
    check_random_tree(2, true, "--hidden");
    check_random_tree(3, false, "--cid-version=1");
    check_random_tree(4, false, "--raw-leaves --chunker=size-4000");
    use_profile(V1);
    check_random_tree(5, true, "");
    check_random_tree(6, false, "--hidden -w");
}

Test(import_interop, a_random_tree_makes_the_round_trip_both_ways)
{
    use_profile(NULL);
    kubo_start(&kubo);
    const struct test_node node = blockfetch_start("serving", "");
    run_ok("%s swarm connect %s", kubo.cli, node.address);
    struct random random = { 7 };
    for (int round = 0; round < 2; round++) {
        run_ok("rm -rf ours theirs fetched-*");
        make_random_tree("ours", &random, 2);
        make_random_tree("theirs", &random, 2);
        make_wide_directory(round == 0 ? "ours/wide" : "theirs/wide", &random);
        const char *cid =
            run_ok("%s put --hidden --profile %s ours", node.cli, round == 0 ? V0 : V1);
        run_ok("%s --timeout 60s pin add %s && %s get -o fetched-ours %s", kubo.cli, cid, kubo.cli,
               cid);
        run_ok(SAME_TREES "ours fetched-ours");

        cid = run_ok("%s add -r -Q --hidden --cid-version %d theirs", kubo.cli, round);
        run_ok("blockfetch get --peer %s -o fetched-theirs %s", kubo.address, cid);
        run_ok(SAME_TREES "theirs fetched-theirs");
    }
}

Test(import_interop, a_block_gets_kubos_cid_in_each_codec_and_hash)
{
    static const char *const cases[][2] = {
        { "raw", "sha2-512" },      { "dag-json", "sha3-256" }, { "json", "blake2b-256" },
        { "dag-cbor", "sha2-256" }, { "cbor", "sha3-512" },
    };
    use_profile(NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *codec = cases[i][0];
        const char *hash = cases[i][1];
        run_ok(strstr(codec, "cbor") != NULL ? "printf '\\1' > block" : "printf 1 > block");
        const char *expected =
            run_ok("%s block put --cid-codec %s --mhtype %s block", kubo.cli, codec, hash);
        const char *actual = run_ok("blockfetch block put --codec %s --hash %s block", codec, hash);
        cr_assert_str_eq(actual, expected);
    }
}

// Each CAR goes into empty repositories, so that one cannot complete another.
static void check_car(const char *car)
{
    run_ok("rm -rf kubo && cp -r empty-kubo kubo");
    const char *ours = sandbox_printf("blockfetch --repo $(md5sum <<< %s | head -c 32)", car);
    const struct outcome expected = run("%s dag import %s | cut -f2 | sort", kubo.cli, car);
    const struct outcome actual =
        run_failing(expected.status == 0 ? 0 : 3, "", "%s car import %s | sort", ours, car);
    if (expected.status != 0) {
        assert_contains(actual.err, "missing: ");
        const char *named = strstr(actual.err, "missing: ") + strlen("missing: ");
        run_failing(1, "could not find", "%s block stat %.*s", kubo.cli, (int)strcspn(named, "\n"),
                    named);
        return;
    }
    cr_assert_str_eq(actual.out, expected.out, "%s", car);
    run_ok("xargs -r -n1 %s --offline car export <<< '%s' > ours.car", ours, actual.out);
    run_ok("xargs -r -n1 %s dag export <<< '%s' | cmp - ours.car || { echo %s; false; }", kubo.cli,
           expected.out, car);
}

Test(import_interop, every_public_car_imports_and_exports_as_in_kubo)
{
    const char *cars = run_ok("find %s -name '*.car'", fixture_path(""));
    use_profile(NULL);
    run_ok("cp -r kubo empty-kubo");
    while (*cars != '\0') {
        const int length = (int)strcspn(cars, "\n");
        check_car(sandbox_printf("%.*s", length, cars));
        cars += length + (cars[length] == '\n');
    }
}
