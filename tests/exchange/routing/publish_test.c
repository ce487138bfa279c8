// Publishing and watching names through the real program.
#include "exchange/routing/names/ipns_record.h"
#include "runtime/base/file.h"
#include "tests/exchange/routing/scripted_router.h"
#include "tests/support/dns_server.h"

#include <signal.h>

#define ONE "bafkqaaln"
#define TWO "bafkqaalo"
#define THREE "bafkqaalp"

static void tear_down(void)
{
    routers_stop();
    sandbox_leave();
}

TestSuite(names, .init = sandbox_enter, .fini = tear_down, .timeout = 120);

// A router that keeps whatever it was given last in the file "held".
static void keep_last_record(void *context, struct http_call *call)
{
    (void)context;
    struct buffer record = { 0 };
    if (strncmp(call->head, "PUT ", 4) == 0) {
        const bool is_kept =
            strcasestr(call->head, IPNS) != NULL && file_replace("held", call->body);
        http_reply(call, is_kept ? 200 : 400, "", view_of_string(""));
    } else if (file_load("held", IPNS_MAX_RECORD_BYTES, &record)) {
        http_reply(call, 200, IPNS, buffer_view(&record));
    } else {
        http_reply(call, 404, "", view_of_string(""));
    }
    buffer_fini(&record);
}

static const char *start_keeping_router(void)
{
    return sandbox_printf("--router %s", start_scripted(keep_last_record, NULL));
}

static struct ipns_record held_record(const char *name)
{
    static struct buffer bytes;
    struct peer_id id;
    struct ipns_record record;
    struct error error;
    bytes.length = 0;
    cr_assert(file_load("held", IPNS_MAX_RECORD_BYTES, &bytes));
    cr_assert(peer_id_parse(view_of_string(name + strlen("/ipns/")), &id, &error) &&
                  ipns_record_verify(buffer_view(&bytes), &id, calendar_now(), &record, &error),
              "%s", error.message);
    return record;
}

static void hold_record(const char *key_file, const char *value, uint64_t sequence)
{
    struct identity key;
    struct error error;
    struct buffer bytes = { 0 };
    cr_assert(identity_load(key_file, &key, &error));
    ipns_record_sign(
        &key,
        &(struct ipns_record){
            view_of_string(value), sequence, { calendar_now().tv_sec + 3600, 0 }, 1000 },
        &bytes);
    cr_assert(file_replace("held", buffer_view(&bytes)));
    buffer_fini(&bytes);
}

Test(names, a_name_is_published_to_a_router_and_a_dht_and_listed)
{
    const struct test_node entry = blockfetch_start("entry", "");
    const char *router = start_keeping_router(),
               *dht = sandbox_printf("--bootstrap %s", entry.address);
    cr_assert_str_empty(run_ok("blockfetch name ls"));
    const struct outcome first = run("blockfetch %s %s name publish " ONE " --ttl 7s", router, dht);
    cr_assert(first.status == 0 && strncmp(first.out, "/ipns/k51", 9) == 0, "%s", first.err);
    assert_contains(first.err, "made the key \"self\"");
    const struct ipns_record record = held_record(first.out);
    cr_assert(view_equal(record.value, view_of_string("/ipfs/" ONE)) && record.ttl_ms == 7000);
    cr_assert_geq(record.expiry.tv_sec, calendar_now().tv_sec + 47 * 3600);

    cr_assert_str_eq(run_ok("blockfetch %s name publish /ipfs/" TWO, dht), first.out);
    const char *alias = run_ok("blockfetch %s name publish %s --key alias", dht, first.out);
    cr_assert_str_eq(run_ok("blockfetch --repo reader %s %s resolve %s", router, dht, alias), TWO);
    cr_assert_str_eq(
        run_ok("blockfetch name ls"),
        sandbox_printf("%s  alias  %s\n%s  self  /ipfs/" TWO, alias, first.out, first.out));
    cr_assert_str_eq(run_ok("stat -c %%a repo/keys repo/keys/* | xargs"), "700 600 600 600 600");
}

Test(names, a_record_that_nobody_took_is_a_failure_and_bad_input_makes_no_key)
{
    run_failing(2, "a key's name", "blockfetch name publish " ONE " --key ../identity");
    run_failing(2, "at least 10s", "blockfetch name publish " ONE " --lifetime 1s");
    run_failing(2, "--ttl", "blockfetch name publish " ONE " --ttl soon");
    run_failing(2, "", "blockfetch name publish /ipfs/nonsense");
    run_failing(2, "neither an IPNS name nor a domain", "blockfetch name publish /ipns/nonsense");
    run_failing(3, "--offline", "blockfetch name publish " ONE " --offline");
    run_ok("test ! -e repo/keys");
    run_failing(3, "nobody to give it to", "blockfetch name publish " ONE);
    static struct route none[1];
    run_failing(3, "HTTP status 404", "blockfetch name publish " ONE " --router %s",
                start_router_at(NULL, none));
}

Test(names, a_record_that_cannot_be_saved_is_not_sent)
{
    const char *router = start_keeping_router();
    const char *name = run_ok("blockfetch %s name publish " ONE, router);
    run_ok("mkdir repo/keys/%s.json.new", name + strlen("/ipns/"));
    run_failing(5, "write", "blockfetch %s name publish " TWO, router);
    cr_assert(view_equal(held_record(name).value, view_of_string("/ipfs/" ONE)));
}

Test(names, the_sequence_number_outlasts_a_restored_backup_a_damaged_file_and_a_slow_clock)
{
    const char *publish = sandbox_printf("blockfetch %s name publish", start_keeping_router());
    const char *name = run_ok("%s " ONE " && cp -a repo/keys backup", publish);
    run_ok("%s " TWO, publish);
    uint64_t last = held_record(name).sequence;
    static const char *const losses[] = { "rm held; cp backup/* repo/keys",
                                          "rm held; truncate -s 9 repo/keys/*.json" };
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        run_ok("%s; %s " THREE, losses[i], publish);
        cr_assert_gt(held_record(name).sequence, last, "%s", losses[i]);
        last = held_record(name).sequence;
    }
    hold_record("repo/keys/self.key", "/ipfs/" ONE, 2 * last);
    run_ok("%s " TWO, publish);
    cr_assert_eq(held_record(name).sequence, 2 * last + 1);
    run_ok("rm held; %s " ONE, publish);
    cr_assert_eq(held_record(name).sequence, 2 * last + 2);
    hold_record("repo/keys/self.key", "/ipfs/" ONE, UINT64_MAX);
    run_failing(4, "used up", "%s " TWO, publish);
}

Test(names, a_daemon_renews_a_record_and_after_a_restore_renews_the_newer_one)
{
    const char *router = start_keeping_router();
    const char *name = run_ok(
        "blockfetch %s name publish " ONE " --lifetime 10s && cp -a repo/keys backup", router);
    run_ok("blockfetch %s name publish " TWO
           " --lifetime 10s && cp held second && cp backup/* repo/keys",
           router);
    const struct ipns_record second = held_record(name);
    const struct test_node daemon = blockfetch_start("repo", "");
    for (unsigned renewal = 0; renewal < 2; renewal++) {
        run_until_ok("if cmp -s held second; then false; fi");
        const struct ipns_record renewed = held_record(name);
        cr_assert(renewed.sequence == second.sequence && ipns_record_is_newer(&renewed, &second));
        cr_assert(view_equal(renewed.value, view_of_string("/ipfs/" TWO)));
        run_ok("cp held second");
    }
    cr_assert_str_eq(run_ok("blockfetch --repo reader --peer %s resolve %s", daemon.address, name),
                     TWO);
    cr_assert_eq(finish(daemon.pid, SIGTERM).status, 0);
}

Test(names, a_lone_daemon_answers_for_its_names_also_after_a_restart)
{
    struct test_node daemon = blockfetch_start("daemon", "");
    const char *name = run_ok("%s name publish %s", daemon.cli, put_text(&daemon, "mine"));
    for (unsigned start = 0; start < 2; start++) {
        cr_assert_str_eq(run_ok("%s cat %s", daemon.cli, name), "mine");
        cr_assert_str_eq(run_ok("blockfetch --peer %s cat %s", daemon.address, name), "mine");
        cr_assert_str_eq(run_ok("blockfetch --bootstrap %s cat %s", daemon.address, name), "mine");
        run_failing(3, "no IPNS record found", "blockfetch --peer %s cat /ipns/" STRANGER,
                    daemon.address);
        cr_assert_eq(finish(daemon.pid, SIGTERM).status, 0);
        run_failing(3, "refused", "blockfetch --peer %s cat %s", daemon.address, name);
        daemon = blockfetch_start("daemon", "");
    }
}

Test(names, of_versions_published_at_once_the_one_that_is_kept_is_the_one_served)
{
    const struct test_node daemon = blockfetch_start("daemon", start_keeping_router());
    run_ok("for cid in " ONE " " TWO " " THREE " " ONE " " TWO
           "; do %s name publish $cid >>names 2>>errors & done; wait",
           daemon.cli);
    cr_assert_str_empty(run("grep -v -e 'a later version' -e 'made the key' errors").out);
    const char *name = run_ok("sort -u names");
    const char *served = run_ok("blockfetch --peer %s resolve %s", daemon.address, name);
    assert_contains(run_ok("%s name ls", daemon.cli), served);
}

static void await_lines(const char *file, const char *lines)
{
    run_until_ok("test \"$(sed s,/ipfs/,, %s | xargs)\" = '%s'", file, lines);
}

// The TTL is an hour, so only a push can bring the news.
Test(names, a_publisher_pushes_to_named_and_connected_watchers_across_its_restart)
{
    struct test_node publisher = blockfetch_start("publisher", "");
    const char *publish = sandbox_printf("%s name publish --ttl 1h", publisher.cli);
    const char *name = run_ok("%s " ONE, publish);
    const struct test_node follower = blockfetch_start("follower", "");
    run_ok("%s connect %s", publisher.cli, follower.address);
    const pid_t watchers[] = { start("blockfetch --peer %s name watch %s >named", publisher.address,
                                     name),
                               start("%s name watch %s >connected", follower.cli, name) };
    await_lines("named", ONE);
    await_lines("connected", ONE);
    run_ok("%s " TWO, publish);
    await_lines("named", ONE " " TWO);
    await_lines("connected", ONE " " TWO);

    cr_assert_eq(finish(publisher.pid, SIGTERM).status, 0);
    run_failing(3, "saved", "%s " THREE, publish);
    publisher = blockfetch_start(
        "publisher", sandbox_printf("--listen %.*s --peer %s",
                                    (int)(strstr(publisher.address, "/p2p/") - publisher.address),
                                    publisher.address, follower.address));
    await_lines("named", ONE " " TWO " " THREE);
    await_lines("connected", ONE " " TWO " " THREE);
    for (size_t i = 0; i < COUNT_OF(watchers); i++)
        finish(watchers[i], SIGTERM);
    cr_assert_eq(finish(follower.pid, SIGTERM).status, 0);
    cr_assert_eq(finish(publisher.pid, SIGTERM).status, 0);
}

Test(names, a_watcher_polls_by_the_ttl_outlasts_an_outage_and_never_goes_back)
{
    const char *router = start_keeping_router();
    const char *publish = sandbox_printf("blockfetch %s name publish --ttl 1s", router);
    const char *name = run_ok("%s " ONE " && cp held first", publish);
    const char *watch = sandbox_printf("blockfetch --repo watcher %s name watch %s", router, name);
    const pid_t watcher = start("%s >seen 2>notes", watch);
    await_lines("seen", ONE);
    run_ok("rm held");
    run_until_ok("grep 'no IPNS record found.*still watching' notes");
    run_ok("%s " TWO, publish);
    await_lines("seen", ONE " " TWO);
    const pid_t saver = start("%s --json >saved", watch);
    const char *records = run_until_ok("grep -oP '\"records\":\"\\K[^\"]+' saved");
    finish(saver, SIGTERM);

    run_ok("cp first held.new && mv held.new held");
    const pid_t restarted = start("%s --after %s >again 2>again.notes", watch, records);
    run_until_ok("grep 'only an older record' notes && grep 'only an older record' again.notes");
    run_ok("%s " THREE, publish);
    await_lines("seen", ONE " " TWO " " THREE);
    await_lines("again", TWO " " THREE);
    finish(watcher, SIGTERM);
    finish(restarted, SIGTERM);
    run_failing(4, "the records kept", "%s --after %.100s", watch, records);
    run_failing(2, "neither", "blockfetch name watch /ipns/nonsense");
}

Test(names, a_watcher_follows_a_dnslink_to_a_key)
{
    const struct test_node publisher = blockfetch_start("publisher", "");
    struct dns_server *dns = dns_server_start();
    dns_server_add(dns, "_dnsaddr.publisher.test", DNS_RECORD_TXT,
                   sandbox_printf("dnsaddr=%s", publisher.address));
    const pid_t watcher = start("blockfetch --dns-server %s --peer /dnsaddr/publisher.test name "
                                "watch /ipns/site.test >seen 2>notes",
                                dns_server_address(dns));
    run_until_ok("grep 'no DNSLink record' notes");
    const char *name = run_ok("%s name publish " ONE, publisher.cli);
    dns_server_add(dns, "_dnslink.site.test", DNS_RECORD_TXT, sandbox_printf("dnslink=%s/a", name));
    await_lines("seen", ONE "/a");
    run_ok("%s name publish " TWO, publisher.cli);
    await_lines("seen", ONE "/a " TWO "/a");
    finish(watcher, SIGTERM);
    dns_server_stop(dns);
}

static void await_only_pin(const struct test_node *node, const char *cid)
{
    run_until_ok("%s pin ls >pins && test $(wc -l <pins) = 1 && grep -q '%s.*model' pins && %s "
                 "jobs | grep following",
                 node->cli, cid, node->cli);
}

Test(names, a_pin_follows_a_path_below_a_name_across_a_restart_and_never_goes_back)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *router = start_keeping_router(), *roots[4], *parts[4];
    for (unsigned i = 0; i < COUNT_OF(roots); i++) {
        roots[i] = run_ok("mkdir -p tree/part && seq %u >tree/part/file && %s put tree",
                          i == 2 ? 9999 : i, holder.cli);
        parts[i] = run_ok("%s resolve %s/part", holder.cli, roots[i]);
    }
    const char *publish = sandbox_printf("blockfetch %s name publish --ttl 1s", router);
    const char *name = run_ok("%s %s && cp held first", publish, roots[0]);
    const char *follow =
        sandbox_printf("pin add --follow %s --peer %s --max-size 10KiB", router, holder.address);
    run_failing(2, "needs a daemon", "blockfetch %s %s", follow, name);
    struct test_node daemon = blockfetch_start("daemon", "");
    run_failing(2, "a CID never changes", "%s %s %s", daemon.cli, follow, roots[0]);
    const char *job = run_ok("%s %s %s/part --name model", daemon.cli, follow, name);
    await_only_pin(&daemon, parts[0]);
    run_ok("%s %s", publish, roots[1]);
    await_only_pin(&daemon, parts[1]);

    cr_assert_eq(finish(daemon.pid, SIGTERM).status, 0);
    run_ok("cp first held");
    daemon = blockfetch_start("daemon", "");
    run_until_ok("%s jobs | grep 'only an older record'", daemon.cli);
    await_only_pin(&daemon, parts[1]);
    run_ok("%s %s", publish, roots[2]);
    run_until_ok("%s jobs | grep -e --max-size", daemon.cli);
    await_only_pin(&daemon, parts[1]);
    run_ok("%s %s", publish, roots[3]);
    await_only_pin(&daemon, parts[3]);
    assert_contains(run_ok("%s jobs cancel %s && %s pin ls", daemon.cli, job, daemon.cli),
                    parts[3]);
    cr_assert_eq(finish(daemon.pid, SIGTERM).status, 0);
}

Test(names, keys_move_between_repositories_and_replace_nothing)
{
    const char *name =
        run_ok("blockfetch %s name publish " ONE " --key site", start_keeping_router());
    cr_assert_str_eq(
        run_ok("blockfetch key export site && blockfetch key export site && stat -c %%a site.key"),
        "site.key\nsite.key\n600");
    cr_assert_str_eq(run_ok("blockfetch --repo other key import copy site.key"), name);
    cr_assert_str_eq(
        run_ok("blockfetch key export site -o - | blockfetch --repo other key import copy -"),
        name);
    cr_assert_str_eq(run_ok("blockfetch --repo other name ls"), sandbox_printf("%s  copy", name));

    run_ok("blockfetch id && echo precious >file && printf -- '-----BEGIN PRIVATE KEY' >pem && "
           "head -c 67 site.key >cut");
    run_failing(2, "lead to itself", "blockfetch name publish %s/sub --key site", name);
    run_failing(2, "another key is named", "blockfetch key import site repo/identity");
    run_failing(1, "is not this key", "blockfetch key export site -o file");
    run_failing(3, "there is no key", "blockfetch key export other");
    run_failing(4, "PEM", "blockfetch key import new pem");
    run_failing(4, "is not a key", "blockfetch key import new cut");
    run_ok("cmp site.key repo/keys/site.key && grep precious file && cp cut repo/keys/site.key");
    run_failing(5, "damaged", "blockfetch name publish " ONE " --key site");
}
