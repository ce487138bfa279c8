#include "cli/commands/command.h"
#include "cli/ui/output.h"
#include "exchange/fetch_scope.h"
#include "runtime/base/json_fields.h"

static bool run(struct invocation *invocation, struct error *error)
{
    const char *address = invocation->arguments.items[0];
    struct peer_address peer;
    struct client *client =
        peer_address_parse(address, &peer, error) ? invocation_client(invocation, error) : NULL;
    if (client == NULL)
        return false;
    json_t *arguments =
        json_pack("{so}", "address", text_to_json(text_trim(view_of_string(address))));
    json_t *result = client_call(client_for_network(client), "connect", arguments, NULL, error);
    if (result == NULL)
        return false;

    const char *id = field_text(result, "id");
    const bool kept = field_is_true(result, "kept");
    output_result(json_pack("{ss sb}", "id", id, "kept", kept), "connected to %s", id);
    json_decref(result);
    if (!kept)
        output_note(
            NULL,
            "No daemon is running, so the connection ends here. To fetch from it, use --peer.");
    return true;
}

const struct command command_connect = {
    .name = "connect",
    .arguments = "MULTIADDR",
    .summary = "Connect to a peer",
    .details = "Until it stops, the daemon stays connected and lets every fetch use the peer.\n"
               "Without a daemon this only shows that the peer can be reached.",
    .examples = "blockfetch connect /ip4/192.0.2.7/tcp/4001/p2p/ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run,
};
