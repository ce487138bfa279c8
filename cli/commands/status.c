#include "cli/commands/command.h"
#include "cli/ui/output.h"
#include "daemon/config/repository.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/poll_wait.h"

#include <inttypes.h>
#include <string.h>

enum { WAIT_SLICE_US = 2000 };

static bool wait_for_daemon(const struct config *config, struct error *error)
{
    struct repository repository;
    if (!repository_open(&repository, config->repo, error))
        return false;
    struct poll_wait wait = { .slice_us = WAIT_SLICE_US, .limit_ms = config->timeout_ms };
    bool is_ready = false;
    do {
        is_ready = repository_owner(&repository).is_daemon;
    } while (!is_ready && poll_wait_sleep(&wait));
    repository_close(&repository);
    return is_ready || FAIL(error, STATUS_NOT_FOUND, "no daemon was ready on %s within %s",
                            config->repo, text_of_duration(config->timeout_ms).text);
}

#define COUNT(name) field_number(status, name)
#define COUNTED(name) COUNT(name), COUNT(name) == 1 ? "" : "s"
#define SIZE(name) text_of_size(field_number(status, name)).text

static void print_store(const json_t *status)
{
    output_result(NULL, "repository  %s", field_text(status, "repo"));
    output_result(NULL, "store       %" PRIu64 " block%s, %" PRIu64 " pin%s, %s on disk",
                  COUNTED("blocks"), COUNTED("pins"), SIZE("disk_bytes"));
    output_result(NULL, "            %s pinned, %s claimed, %s cached of %s", SIZE("pinned_bytes"),
                  SIZE("claimed_bytes"), SIZE("cached_bytes"), SIZE("cache_size"));
    if (COUNT("referenced_bytes") > 0)
        output_result(NULL, "            %s referenced in files", SIZE("referenced_bytes"));
    if (COUNT("damaged_blocks") > 0)
        output_result(NULL, "            %" PRIu64 " blocks were found damaged: run fsck --repair",
                      COUNT("damaged_blocks"));
}

static void print_network(const json_t *status)
{
    const json_t *addresses = json_object_get(status, "addresses");
    output_result(NULL, "network     %s, %s%" PRIu64 " peer%s", field_text(status, "network"),
                  field_is_true(status, "swarm_key") ? "with a swarm key, " : "", COUNTED("peers"));
    if (field_text(status, "reachable")[0] != '\0')
        output_result(NULL, "reachable   %s", field_text(status, "reachable_how"));
    for (size_t i = 0; i < json_array_size(addresses); i++)
        output_result(NULL, "address     %s", json_string_value(json_array_get(addresses, i)));
    if (strcmp(field_text(status, "network"), "public") == 0 && COUNT("public_addresses") == 0)
        output_result(NULL, "            no public address, so nothing is announced to the public "
                            "DHT (see --announce)");
    if (field_is_true(status, "relay_service"))
        output_result(NULL, "relay       for %" PRIu64 " peer%s, %" PRIu64 " circuit%s, %s carried",
                      COUNTED("relay_reservations"), COUNTED("relay_circuits"),
                      SIZE("relayed_bytes"));
    if (field_text(status, "gateway")[0] != '\0')
        output_result(NULL, "gateway     %s", field_text(status, "gateway"));
    if (field_text(status, "api")[0] != '\0')
        output_result(NULL, "api         %s", field_text(status, "api"));
    output_result(NULL,
                  "dht         %" PRIu64 " public and %" PRIu64 " LAN peers, %" PRIu64
                  " announced, %" PRIu64 " waiting%s",
                  COUNT("public_dht_peers"), COUNT("lan_dht_peers"), COUNT("announced"),
                  COUNT("announcements_waiting"),
                  field_is_true(status, "dht_server") ? "; serving the public one" : "");
    output_result(NULL,
                  "fetched     %s at %s/s, %s duplicate, %" PRIu64 " wants, %" PRIu64 " timeouts",
                  SIZE("fetched_bytes"), SIZE("receive_rate"), SIZE("duplicate_bytes"),
                  COUNT("wants"), COUNT("timeouts"));
    output_result(NULL, "served      %s at %s/s", SIZE("served_bytes"), SIZE("send_rate"));
}

static bool run(struct invocation *invocation, struct error *error)
{
    if (option_is_on(invocation, "wait") && !wait_for_daemon(&invocation->config, error))
        return false;
    json_t *status = invocation_call(invocation, "status", NULL, error);
    if (status == NULL)
        return false;

    const bool has_daemon = field_is_true(status, "daemon");
    if (!has_daemon) { // a helper has them from whichever command started it
        json_set_name(status, "repo", view_of_string(invocation->config.repo));
        field_set_number(status, "cache_size", invocation->config.cache_bytes);
    }
    if (has_daemon)
        output_result(json_incref(status), "daemon      %s, pid %" PRIu64 ", up %s",
                      field_text(status, "version"), COUNT("pid"),
                      text_of_duration(COUNT("uptime_ms")).text);
    else
        output_result(json_incref(status), "daemon      not running");
    print_store(status);
    if (has_daemon)
        print_network(status);
    output_result(NULL, "runtime     %" PRIu64 " acquires, %" PRIu64 " budget yields",
                  COUNT("acquires"), COUNT("budget_yields"));
    json_decref(status);
    return true;
}

static const struct command_option options[] = {
    { "wait", 0, NULL, "First wait, up to --timeout, until a daemon is ready" },
    { 0 },
};

const struct command command_status = {
    .name = "status",
    .arguments = "",
    .summary = "Show the state of the store and the daemon",
    .examples = "blockfetch status\nblockfetch daemon & blockfetch status --wait",
    .options = options,
    .needs = NEEDS_REPOSITORY,
    .run = run,
};
