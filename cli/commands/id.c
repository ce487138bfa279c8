#include "cli/commands/command.h"
#include "cli/ui/output.h"
#include "daemon/node.h"
#include "runtime/base/json_fields.h"

static json_t *read_identity(const struct repository *repository, struct error *error)
{
    struct identity identity;
    if (!node_load_identity(repository, &identity, error))
        return NULL;
    json_t *status = json_pack("{ss s[]}", "id", peer_id_format(&identity.id).text, "addresses");
    identity_wipe(&identity);
    return status;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct repository repository;
    if (!repository_open(&repository, invocation->config.repo, error))
        return false;
    const bool asks = repository_owner(&repository).is_daemon || !repository.is_ours;
    json_t *status = asks ? invocation_call(invocation, "status", NULL, error)
                          : read_identity(&repository, error);
    if (status != NULL && json_object_get(status, "id") == NULL) { // the daemon has just stopped
        json_decref(status);
        status = read_identity(&repository, error);
    }
    repository_close(&repository);
    if (status == NULL)
        return false;

    json_t *addresses = json_object_get(status, "addresses");
    const char *id = field_text(status, "id");
    output_result(json_pack("{ss sO}", "id", id, "addresses", addresses), "%s", id);
    for (size_t i = 0; i < json_array_size(addresses); i++)
        output_result(NULL, "%s", json_string_value(json_array_get(addresses, i)));
    json_decref(status);
    return true;
}

const struct command command_id = {
    .name = "id",
    .arguments = "",
    .summary = "Print the peer id and the daemon's addresses",
    .details = "The first line is the repository's lasting peer id. If a daemon runs, each\n"
               "further line is an address to give to --peer or to `ipfs swarm connect`.",
    .examples = "blockfetch id\nblockfetch id --json",
    .run = run,
};
