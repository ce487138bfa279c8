#include "cli/commands/reference.h"
#include "cli/ui/output.h"
#include "runtime/base/json_fields.h"

#include <stdio.h>

static void print_provider(void *context, json_t *provider)
{
    ++*(size_t *)context;
    const char *id = field_text(provider, "id");
    output_result(json_incref(provider), "%s (%s)", id, field_text(provider, "found_by"));
    size_t i = 0;
    const json_t *address = NULL;
    json_array_foreach (json_object_get(provider, "addresses"), i, address)
        output_result(NULL, "  %s/p2p/%s", json_string_value(address), id);
    if (field_text(provider, "gateway")[0] != '\0')
        output_result(NULL, "  %s", field_text(provider, "gateway"));
    fflush(stdout); // the search may go on for long; main reports a failed write
}

static bool list_providers(struct client *client, const struct cid *cid, struct error *error)
{
    size_t count = 0;
    const struct call_observer observer = { .item = print_provider, .context = &count };
    json_t *arguments = json_pack("{ss}", "cid", cid_format(cid).text);
    json_t *result = client_call(client, "providers", arguments, &observer, error);
    if (result == NULL)
        return false;
    if (count == 0)
        error_set(error, STATUS_NOT_FOUND, "%s", field_text(result, "report"));
    json_decref(result);
    return count > 0;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct resolved_ref content;
    const bool found =
        reference_open(&content, invocation, invocation->arguments.items[0], KEEP_CACHED, error) &&
        list_providers(client_for_network(content.client), &content.cid, error);
    resolved_ref_close(&content);
    return found;
}

const struct command command_providers = {
    .name = "providers",
    .arguments = "REF",
    .summary = "List the peers that announce some content",
    .details = "Asks the DHTs and routers, and prints each provider as it is found, with\n"
               "addresses for --peer and --gateway. Exits 3 if none can be reached from here,\n"
               "and says how far the search got.",
    .examples = "blockfetch providers CID\n"
                "blockfetch providers CID --network private --router http://127.0.0.1:8080",
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run,
};
