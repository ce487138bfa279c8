#include "cli/commands/get_ticket.h"

#include "cli/ui/output.h"
#include "exchange/fetch_scope.h"
#include "exchange/share/protocol.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool check_options(const struct invocation *invocation, const struct ticket *ticket,
                          struct error *error)
{
    static const char *const other_sources[] = { "peer", "gateway", "discover", "swarm" };
    for (size_t i = 0; i < COUNT_OF(other_sources); i++)
        if (config_origin(&invocation->config, other_sources[i]) == ORIGIN_FLAG)
            return FAIL(error, STATUS_USAGE,
                        "--%s does not go with a ticket, which is fetched from its sender alone",
                        other_sources[i]);
    if (option_is_on(invocation, "follow"))
        return FAIL(error, STATUS_USAGE, "--follow needs a name; a ticket's content never changes");
    if (option_is_on(invocation, "delete") && option_value(invocation, "output") == NULL)
        return FAIL(error, STATUS_USAGE,
                    "--delete needs -o, or the sender would pick where to delete; it calls it %s",
                    ticket->name);
    // In a home directory, the sender could otherwise pick .ssh or .bash_profile.
    return ticket->name[0] != '.' || option_value(invocation, "output") != NULL ||
           FAIL(error, STATUS_USAGE,
                "the sender calls it %s, which is a hidden name: say with -o where to save it",
                ticket->name);
}

// The private network makes what is stored private too.
static void keep_to_sender(struct config *config, const struct ticket *ticket)
{
    config->network = NETWORK_PRIVATE;
    config->discover = config->swarm = false;
    string_list_fini(&config->gateways);
    string_list_fini(&config->peers);
    config->origins[setting_find("peer") - settings] = ORIGIN_ENVIRONMENT; // rules out all others
    for (size_t i = 0; i < ticket->address_count; i++) {
        char *text = memory_printf("%s/p2p/%s", multiaddr_format(&ticket->addresses[i]).text,
                                   peer_id_format(&ticket->sender).text);
        struct peer_address peer;
        struct error unusable; // the first dial says why
        if (peer_address_parse(text, &peer, &unusable))
            string_list_add(&config->peers, view_of_string(text));
        free(text);
    }
}

// They are for the node that fetches, so they need not agree with a daemon, which only stores.
static void keep_flags_from_daemon(struct config *config)
{
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        enum origin *origin = &config->origins[setting - settings];
        if (setting->scope != SCOPE_COMMAND && *origin == ORIGIN_FLAG &&
            setting->offset != offsetof(struct config, cache_bytes))
            *origin = ORIGIN_ENVIRONMENT;
    }
}

static bool open_client(struct invocation *invocation, struct error *error)
{
    const struct config *config = &invocation->config;
    if (config->repo == NULL || config->is_temporary)
        return invocation_client(invocation, error) != NULL;
    invocation->client = client_open_apart(config, &terminal_observer, error);
    return invocation->client != NULL;
}

static bool tell_sender(const struct invocation *invocation, const char *ticket,
                        enum share_request request, struct error *error)
{
    return client_do(client_for_network(invocation->client), "tell_sender",
                     json_pack("{ss si}", "ticket", ticket, "request", request), NULL, error);
}

static bool receive(const struct ticket_job *job, const struct ticket *ticket, const char *text,
                    struct error *error)
{
    const struct invocation *invocation = job->invocation;
    const char *output = option_value(invocation, "output");
    if (!tell_sender(invocation, text, SHARE_START, error))
        return false;
    const bool is_saved = job->get(job->context, cid_format(&ticket->root).text,
                                   output != NULL ? output : ticket->name, error) &&
                          output_flush(error);
    if (is_saved && output != NULL && strcmp(output, "-") == 0)
        fsync(STDOUT_FILENO); // if it is a file
    const bool has_all = is_saved && job->takes_all;
    struct error answer;
    if (tell_sender(invocation, text, has_all ? SHARE_HAS_ALL : SHARE_LEAVE, &answer))
        return is_saved;
    if (has_all)
        output_note(NULL, "all of it has arrived, but the sender could no longer be told so");
    else if (!is_saved && error->status == STATUS_NOT_FOUND && answer.status != STATUS_FAILED)
        *error = answer; // which says what has become of the share
    return is_saved;
}

bool ticket_run(const struct ticket_job *job, struct error *error)
{
    struct invocation *invocation = job->invocation;
    struct ticket ticket;
    if (!ticket_parse(invocation->arguments.items[0], &ticket, error) ||
        !check_options(invocation, &ticket, error))
        return false;
    keep_to_sender(&invocation->config, &ticket);
    keep_flags_from_daemon(&invocation->config);
    char *text = ticket_format(&ticket);
    const bool done = open_client(invocation, error) && receive(job, &ticket, text, error);
    free(text);
    return done;
}
