// A running command's use of the node.
#include "cli/client/temporary_repository.h"
#include "cli/commands/command.h"
#include "cli/ui/output.h"
#include "daemon/core/pinner.h"

void invocation_stay_in_swarms(const struct invocation *invocation)
{
    struct error ignored; // the command has succeeded
    if (invocation->client != NULL && invocation->config.swarm && !invocation->config.offline)
        json_decref(client_call(client_for_network(invocation->client), "stay_in_swarms", NULL,
                                NULL, &ignored));
}

void invocation_fini(struct invocation *invocation)
{
    if (invocation->client != NULL)
        client_close(invocation->client);
    temporary_repository_remove(&invocation->config);
    for (size_t i = 0; i < MAX_COMMAND_OPTIONS; i++)
        string_list_fini(&invocation->options[i]);
    string_list_fini(&invocation->arguments);
    config_fini(&invocation->config);
}

struct client *invocation_client(struct invocation *invocation, struct error *error)
{
    struct config *config = &invocation->config;
    const enum command_needs needs = invocation->command->needs;
    if (config->repo == NULL && needs == NEEDS_NETWORK && !option_is_on(invocation, "pin") &&
        !temporary_repository_make(config, error))
        return NULL;
    config->offline |= needs == NEEDS_REPOSITORY;
    if (invocation->client == NULL)
        invocation->client = client_open(config, &terminal_observer, error);
    return invocation->client;
}

bool invocation_pin_request(struct invocation *invocation, struct pin_request *request,
                            struct error *error)
{
    *request = (struct pin_request){
        .name = option_value(invocation, "name"),
        .replace = option_is_on(invocation, "replace"),
    };
    if (request->name == NULL)
        return !request->replace || FAIL(error, STATUS_USAGE, "--replace needs --name");
    return pin_name_check(request->name, error) || FAIL_WITHIN(error, "--name");
}

json_t *invocation_call(struct invocation *invocation, const char *operation,
                        const struct call_observer *observer, struct error *error)
{
    struct client *client = invocation_client(invocation, error);
    return client != NULL ? client_call(client, operation, NULL, observer, error) : NULL;
}
