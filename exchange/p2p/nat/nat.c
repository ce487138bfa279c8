#include "exchange/p2p/nat/nat.h"

#include "exchange/p2p/nat/autonat.h"
#include "exchange/p2p/nat/home_router.h"
#include "exchange/p2p/nat/port_mapper.h"

#include <stdio.h>
#include <stdlib.h>

// Each part is NULL unless it is wanted.
struct nat {
    struct relay_client *relay_client;
    struct relay_service *relay_service;
    struct autonat_client *autonat_client;
    struct autonat_service *autonat_service;
    struct port_mapper *port_mapper;

    struct host *host;
    struct own_address mapped[MAX_PORT_MAPPINGS];
    struct task verdict_task;
    bool is_reachable;
    void (*reachable)(void *context, bool is_reachable);
    void *context;
};

static void follow_verdict(struct task *task)
{
    struct nat *nat = CONTAINER_OF(task, struct nat, verdict_task);
    const struct multiaddr *address = NULL;
    const bool is_reachable =
        autonat_client_verdict(nat->autonat_client, &address) == REACHABILITY_CONFIRMED;
    relay_client_find_relays(nat->relay_client, !is_reachable || !autonat_suits_everyone(address));
    if (is_reachable == nat->is_reachable)
        return;
    nat->is_reachable = is_reachable;
    if (nat->reachable != NULL)
        nat->reachable(nat->context, is_reachable);
}

// On a private network nobody could confirm them.
static void on_mapped(void *context, const struct multiaddr *addresses, size_t count)
{
    struct nat *nat = context;
    if (nat->autonat_client != NULL) {
        autonat_client_set_mapped(nat->autonat_client, addresses, count);
        return;
    }
    for (size_t i = 0; i < MAX_PORT_MAPPINGS; i++) {
        host_withdraw(nat->host, &nat->mapped[i]);
        if (i < count) {
            nat->mapped[i].address = addresses[i];
            host_advertise(nat->host, &nat->mapped[i]);
        }
    }
}

static struct relay_service *start_relay_service(struct host *host,
                                                 const struct nat_options *options)
{
    const struct string_list *texts = &options->relay_allowed;
    struct peer_id *allowed = memory_zeroed(texts->count + 1, sizeof *allowed);
    size_t count = 0;
    struct error ignored;
    for (size_t i = 0; i < texts->count; i++)
        count += peer_id_parse(view_of_string(texts->items[i]), &allowed[count], &ignored);
    struct relay_service *service =
        relay_service_new(host, allowed, count, !options->is_public && texts->count == 0);
    free(allowed);
    return service;
}

struct nat *nat_open(struct host *host, const struct nat_options *options,
                     void (*reachable)(void *context, bool is_reachable), void *context)
{
    struct nat *nat = NEW(struct nat);
    nat->host = host;
    nat->reachable = reachable;
    nat->context = context;
    task_init(&nat->verdict_task, host_runtime(host), follow_verdict);
    const bool finds_relays = options->is_public || options->finds_relays;
    if (finds_relays || options->relays.count > 0)
        nat->relay_client = relay_client_new(host, !finds_relays);
    for (size_t i = 0; i < options->relays.count; i++) {
        struct multiaddr address;
        struct peer_id id;
        struct error ignored;
        if (multiaddr_parse(view_of_string(options->relays.items[i]), &address, &ignored) &&
            multiaddr_take_peer(&address, &id))
            relay_client_add(nat->relay_client, &id, &address);
    }
    if (options->serves_relay)
        nat->relay_service = start_relay_service(host, options);
    if (options->maps_ports)
        nat->port_mapper = port_mapper_open(host, on_mapped, nat);
    if (finds_relays) // a refutation takes a timeout, so relays are not left waiting for one
        relay_client_find_relays(nat->relay_client, true);
    if (!options->is_public)
        return nat;
    nat->autonat_client = autonat_client_new(host, &nat->verdict_task);
    nat->autonat_service = autonat_service_new(host);
    return nat;
}

void nat_close(struct nat *nat)
{
    if (nat->port_mapper != NULL)
        port_mapper_close(nat->port_mapper);
    if (nat->autonat_service != NULL)
        autonat_service_free(nat->autonat_service);
    if (nat->autonat_client != NULL)
        autonat_client_free(nat->autonat_client);
    if (nat->relay_service != NULL)
        relay_service_free(nat->relay_service);
    if (nat->relay_client != NULL)
        relay_client_free(nat->relay_client);
    for (size_t i = 0; i < MAX_PORT_MAPPINGS; i++)
        host_withdraw(nat->host, &nat->mapped[i]);
    task_cancel(&nat->verdict_task);
    free(nat);
}

// Returns the word for it.
static const char *explain(const struct nat *nat, const struct relay_summary *relays,
                           struct buffer *out)
{
    const struct multiaddr *address = NULL;
    const enum reachability verdict = nat->autonat_client != NULL
                                          ? autonat_client_verdict(nat->autonat_client, &address)
                                          : REACHABILITY_UNKNOWN;
    const char *mapped_by =
        nat->port_mapper != NULL ? port_mapper_protocol(nat->port_mapper) : NULL;
    const size_t count = relays->limited + relays->unlimited;
    if (verdict == REACHABILITY_CONFIRMED) {
        buffer_printf(out, "yes, at %s", multiaddr_format(address).text);
        if (mapped_by != NULL)
            buffer_printf(out, " (the router forwards it, by %s)", mapped_by);
        if (count > 0)
            buffer_printf(out, ", and through %zu relay%s", count, count == 1 ? "" : "s");
        return "directly";
    }
    if (count > 0) {
        buffer_printf(out, "through %zu relay%s, %s", count, count == 1 ? "" : "s",
                      relays->unlimited > 0 ? "by every peer"
                                            : "by peers that can punch a hole to us");
        return "relayed";
    }
    if (verdict == REACHABILITY_REFUTED) {
        buffer_printf(out, "no: peers cannot connect, and no relay was found; forward the port "
                           "or use --relay");
        return "no";
    }
    buffer_printf(out, nat->autonat_client != NULL
                           ? "not known yet: no public peer has tried to connect"
                           : "at the addresses below; on a private network this is not tested");
    return "unknown";
}

struct relay_summary nat_relays(const struct nat *nat)
{
    return nat->relay_client != NULL ? relay_client_summary(nat->relay_client)
                                     : (struct relay_summary){ 0 };
}

struct nat_status nat_status(const struct nat *nat)
{
    const struct relay_summary relays = nat_relays(nat);
    struct buffer words = { 0 };
    struct nat_status status = { .reachable = explain(nat, &relays, &words),
                                 .relays = relays.limited + relays.unlimited };
    if (relays.failure != NULL)
        buffer_printf(&words, "; %s", relays.failure);
    snprintf(status.explanation, sizeof status.explanation, "%s", buffer_string(&words));
    buffer_fini(&words);
    if (nat->relay_service != NULL)
        status.service = relay_service_stats(nat->relay_service);
    return status;
}
