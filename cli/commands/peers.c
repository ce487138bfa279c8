#include "cli/commands/command.h"
#include "cli/ui/output.h"
#include "runtime/base/json_fields.h"

static struct short_text size_of(const json_t *peer, const char *name)
{
    return text_of_size(field_number(peer, name));
}

static void print_peer(void *context, json_t *peer)
{
    (void)context;
    const char *agent = field_text(peer, "agent");
    output_result(json_incref(peer), "%s/p2p/%s", field_text(peer, "address"),
                  field_text(peer, "id"));
    output_result(NULL, "  %s, %s, %s, %.1f ms round trip",
                  agent[0] != '\0' ? agent : "unknown agent", field_text(peer, "direction"),
                  field_text(peer, "security"), (double)field_number(peer, "round_trip_us") / 1000);
    output_result(NULL, "  in %s/s, %s useful, %s duplicate; out %s/s, %s",
                  size_of(peer, "receive_rate").text, size_of(peer, "useful_bytes").text,
                  size_of(peer, "duplicate_bytes").text, size_of(peer, "send_rate").text,
                  size_of(peer, "served_bytes").text);
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct client *client = invocation_client(invocation, error);
    const struct call_observer observer = { .item = print_peer };
    return client != NULL && client_do(client, "peers", NULL, &observer, error);
}

const struct command command_peers = {
    .name = "peers",
    .arguments = "",
    .summary = "List the connected peers",
    .details = "Shows each peer's agent, security, delay, rates, and useful and duplicate bytes.",
    .examples = "blockfetch peers",
    .needs = NEEDS_REPOSITORY,
    .run = run,
};
