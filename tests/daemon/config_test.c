#include "daemon/config/config.h"

#include "daemon/config/scope.h"
#include "runtime/base/file.h"
#include "tests/support/shell.h"

#include <stdlib.h>

#define PEER(port)                                                                                 \
    "/ip4/127.0.0.1/tcp/" #port "/p2p/12D3KooWKnDdG3iXw9eTFijk3EWSunZcFi54Zka4wmtqtt6rPxc8"

static struct config config;
static struct error error;

static void set_up(void)
{
    sandbox_enter();
    unsetenv("BLOCKFETCH_NETWORK");
    run_ok("mkdir repo");
    config_init(&config);
}

static void tear_down(void)
{
    config_fini(&config);
    sandbox_leave();
}

TestSuite(config, .init = set_up, .fini = tear_down, .timeout = 60);

static bool load(const char *text)
{
    cr_assert(file_replace("repo/blockfetch.conf", view_of_string(text)));
    return config_load(&config, &error);
}

static void set_flag(const char *name, const char *value)
{
    cr_assert(config_set(&config, setting_find(name), value, ORIGIN_FLAG, &error), "%s",
              error.message);
}

Test(config, the_sample_names_every_setting_at_its_default)
{
    const char *sample = run_ok("cat $SOURCE_DIR/configs/blockfetch.conf");
    struct config defaults;
    config_init(&defaults);
    cr_assert(load(sample), "%s", error.message);
    for (const struct setting *setting = setting_find("json"); setting->name != NULL; setting++) {
        assert_contains(sample, sandbox_printf("%s = ", setting->name));
        json_t *loaded = config_value(&config, setting);
        json_t *expected = config_value(&defaults, setting);
        cr_assert(json_equal(loaded, expected), "%s", setting->name);
        json_decref(loaded);
        json_decref(expected);
    }
    config_fini(&defaults);
}

Test(config, the_samples_commented_lines_are_valid_too)
{
    cr_assert(load(run_ok("sed -E 's/^#([a-z])/\\1/' $SOURCE_DIR/configs/blockfetch.conf")), "%s",
              error.message);
    cr_assert_eq(config.deadline_ms, 2 * 3600 * 1000);
}

Test(config, a_flag_beats_a_variable_which_beats_the_file)
{
    set_flag("timeout", "3s");
    setenv("BLOCKFETCH_TIMEOUT", "2s", 1);
    setenv("BLOCKFETCH_CACHE_SIZE", "2MiB", 1);
    setenv("BLOCKFETCH_PEER", PEER(2) "," PEER(3), 1);
    cr_assert(load("timeout = 1s\ncache-size = 1MiB\nupload-rate = 1KB\npeer = " PEER(1)));
    cr_assert_eq(config.timeout_ms, 3000);
    cr_assert_eq(config.cache_bytes, 2 * MIB);
    cr_assert_eq(config.upload_rate, 1000);
    cr_assert_eq(config.peers.count, 2);
    cr_assert_str_eq(config.peers.items[0], PEER(2));
}

Test(config, a_file_as_people_save_it_reads_like_the_clean_one)
{
    cr_assert(
        load("\xef\xbb\xbf[blockfetch]\r\n  Cache_Size=1.5 gib  # half the disk\r\n\r\n"
             "\tNETWORK : \"Private\"\r\noffline = Yes\r\nmdns = off\r\n"
             "upload-rate = 5 MB/s\r\nprovide = no\r\npeer = \"" PEER(1) "\", \"" PEER(2) "\""),
        "%s", error.message);
    cr_assert_eq(config.cache_bytes, 1536 * MIB);
    cr_assert_eq(config.network, NETWORK_PRIVATE);
    cr_assert(config.offline);
    cr_assert_eq(config.mdns, TOGGLE_OFF);
    cr_assert_eq(config.upload_rate, 5000000);
    cr_assert_eq(config.provide, PROVIDE_OFF);
    cr_assert_eq(config.peers.count, 2);
    cr_assert_str_eq(config.peers.items[1], PEER(2));
}

Test(config, a_mistake_names_the_file_the_line_and_the_cause)
{
    static const char *const cases[][2] = {
        { "\n\ncash-size = 1G",
          "blockfetch.conf:3: \"cash-size\" is not a setting; the nearest is cache-size" },
        { "timeout = soon", "blockfetch.conf:1: timeout: \"soon\" is not a duration" },
        { "timeout = 0", "cannot be 0" },
        { "timeout = 1h30", "is not a duration" },
        { "cache-size = 1,5G", "is not a size" },
        { "cache-size = -1", "is not a size" },
        { "# note\noffline", "blockfetch.conf:2: expected NAME = VALUE" },
        { "[open\njson = 1", "blockfetch.conf:1: expected NAME = VALUE" },
        { "  ; note\njson # = 1", "blockfetch.conf:2: expected NAME = VALUE" },
        { "timeout = ; unset", "it has no value" },
        { "timeout = 1s#2", "is not a duration" },
        { "network = secret", "is not one of public|private" },
        { "json = 1\njson = 0", "blockfetch.conf:2: json is already set on line 1" },
        { "peer = /ip4/127.0.0.1/tcp/1", "does not end in /p2p/ID" },
        { "# note\rnetwork = private\r", "CR alone" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_not(load(cases[i][0]), "%s", cases[i][0]);
        cr_assert_eq(error.status, STATUS_USAGE);
        assert_contains(error.message, cases[i][1]);
    }
}

Test(config, a_mistyped_variable_is_refused_and_an_unrelated_one_is_not)
{
    setenv("BLOCKFETCH_BACKUP_DIRECTORY", "x", 1);
    cr_assert(load(""));
    setenv("BLOCKFETCH_NETWROK", "private", 1);
    cr_assert_not(load(""));
    assert_contains(error.message, "the nearest is network");
}

Test(config, a_peer_on_the_command_line_rules_out_every_other_source)
{
    struct fetch_scope scope;
    cr_assert(load("gateway = http://127.0.0.1:1"));
    scope_of_config(&config, &scope);
    cr_assert(!scope.exclusive && scope.gateways.count == 1);
    fetch_scope_fini(&scope);

    set_flag("peer", PEER(1));
    scope_of_config(&config, &scope);
    cr_assert(scope.exclusive && scope.gateways.count == 0 && scope.peers.count == 1);
    fetch_scope_fini(&scope);

    set_flag("discover", "true");
    scope_of_config(&config, &scope);
    cr_assert(!scope.exclusive && scope.gateways.count == 1);
    fetch_scope_fini(&scope);
}

Test(config, a_request_names_4096_sources_of_each_kind)
{
    static const char *const lists[][2] = { { "peer", PEER(1) },
                                            { "bootstrap", PEER(1) },
                                            { "gateway", "http://a.test" },
                                            { "router", "http://a.test" } };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_t *values = json_array(), *json = json_pack("{so}", lists[i][0], values);
        for (size_t count = 4096; count <= 4097; count++) {
            while (json_array_size(values) < count)
                json_array_append_new(values, json_string(lists[i][1]));
            struct fetch_scope scope;
            cr_assert_eq(scope_of_json(json, &scope, &error), count == 4096);
            fetch_scope_fini(&scope);
        }
        cr_assert_eq(error.status, STATUS_USAGE);
        json_decref(json);
    }
}
