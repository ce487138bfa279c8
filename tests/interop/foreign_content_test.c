// Content that Kubo makes on request, and that `put` does not by default.
#include "tests/support/nodes.h"

TestSuite(foreign_content, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

static const char *kubo;

static void assert_travels_by_car(const char *cid)
{
    run_ok("%s dag export %s >kubo.car; blockfetch car import kubo.car;"
           "blockfetch car export --offline %s | cmp - kubo.car",
           kubo, cid, cid);
}

static const char *add_hashed_blocks(void)
{
    static const struct {
        const char *name;
        int length;
    } hashes[] = { { "blake3", 32 },      { "blake3", 20 },     { "blake3", 65 },
                   { "blake3", 128 },     { "keccak-256", 32 }, { "keccak-512", 64 },
                   { "shake-256", 64 },   { "shake-256", 32 },  { "blake2s-256", 32 },
                   { "dbl-sha2-256", 32 } };
    // Keccak-256 absorbs 136 bytes at a time, and Keccak-512 72.
    write_random_file("data", 5000, 1);
    run_ok("for n in 0 71 72 135 136 5000; do head -c $n data >block-$n; done");
    for (size_t i = 0; i < COUNT_OF(hashes); i++)
        run_ok("%s block put --mhtype %s --mhlen %d block-* >>cids", kubo, hashes[i].name,
               hashes[i].length);
    return run_ok("sed 's|.*|{\"/\":\"&\"}|' cids | paste -sd, | sed 's/.*/[&]/' | %s dag put",
                  kubo);
}

Test(foreign_content, every_hash_that_kubo_has_is_pinned_and_served_back)
{
    struct test_node seeder = kubo_init("KUBO", "seeder");
    kubo = seeder.cli;
    const char *root = add_hashed_blocks();
    kubo_start(&seeder);
    const struct test_node ours = blockfetch_start("ours", "--http 127.0.0.1:0");
    run_ok("%s pin add --peer %s %s; %s fsck", ours.cli, seeder.address, root, ours.cli);
    run_ok("curl -sf %s/ipfs/$(sed -n 22p cids) | cmp - data", daemon_gateway(&ours));
    struct test_node fetcher = kubo_init("KUBO", "fetcher");
    kubo_start(&fetcher);
    // Not by `ipfs dag export`, which crashes on a long BLAKE3 digest.
    run_ok("%s swarm connect %s; %s --timeout 60s pin add %s", fetcher.cli, ours.address,
           fetcher.cli, root);
    run_ok("%s car export %s | blockfetch car import -", ours.cli, root);
}

Test(foreign_content, dag_jose_links_to_what_is_signed_and_not_to_what_is_encrypted)
{
    kubo = kubo_init("KUBO", "kubo").cli;
    const char *payload = run_ok("mkdir d; echo signed >d/f; %s add -Qr --cid-version 1 d", kubo);
    const char *jws = run_ok(
        "printf "
        "'{\"payload\":\"%%s\",\"signatures\":[{\"protected\":\"e30\",\"signature\":\"AAAA\"}]}'"
        " $(%s cid format -b base64url %s | cut -c2-) | %s dag put --store-codec dag-jose",
        kubo, payload, kubo);
    assert_travels_by_car(jws);
    cr_assert_str_eq(run_ok("blockfetch cat --offline %s/link/f", jws), "signed");
    run_failing(3, "no key", "blockfetch resolve --offline %s/links", jws);
    const char *jwe = run_ok(
        "echo '{\"ciphertext\":\"AAAA\",\"iv\":\"AAAA\"}' | %s dag put --store-codec dag-jose",
        kubo);
    assert_travels_by_car(jwe);
    run_failing(3, "no key", "blockfetch resolve --offline %s/link", jwe);
}

Test(foreign_content, a_name_listed_twice_and_a_metadata_node_read_as_in_kubo)
{
    kubo = kubo_init("KUBO", "kubo").cli;
    const char *file = run_ok("echo hello | %s add -Q", kubo);
    const char *put =
        sandbox_printf("link() { echo '{\"Hash\":{\"/\":\"%s\"},\"Name\":\"'$1'\"}'; }; node() {"
                       " echo '{\"Data\":{\"/\":{\"bytes\":\"'$1'\"}},\"Links\":['$2']}' |"
                       " %s dag put --store-codec dag-pb; }; node",
                       file, kubo);
    const char *twice = run_ok("%s CAE $(link a),$(link a),$(link b)", put);
    assert_travels_by_car(twice);
    run_ok("%s get %s -o theirs; blockfetch get --offline %s -o ours; " SAME_TREES "ours theirs;"
           "blockfetch verify --offline %s ours",
           kubo, twice, twice, twice);
    cr_assert_str_eq(run_ok("blockfetch ls --offline %s | wc -l", twice), "2");
    const struct test_node ours = blockfetch_start("repo", "--http 127.0.0.1:0");
    cr_assert_str_eq(
        run_ok("curl -sf '%s/ipfs/%s?format=tar' | tar t | wc -l", daemon_gateway(&ours), twice),
        "3");

    const char *metadata = run_ok("%s CAMYBg $(link file)", put);
    assert_travels_by_car(metadata);
    run_ok("blockfetch get --offline %s -o described; %s cat %s | cmp - described;"
           "blockfetch verify --offline %s described",
           metadata, kubo, metadata, metadata);
}
