#include "exchange/share/ways_in.h"

#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/nat/nat.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LONGEST_SETTLING_MS = 5000,
    SECOND_RELAY_MS = 300,      // a ticket with two outlasts the loss of one
    LAST_RESERVATION_MS = 1000, // it may be on its way when a search ends
    SEARCH_TIMEOUT_MS = 20000,
    SEARCH_INTERVAL_MS = 15000,
    MAX_OWN_ADDRESSES = 64,
};

struct ways_in {
    struct ways_in_options options; // without its lists
    struct nat *nat;
    bool finds_relays;
    struct multiaddr named_routes[TICKET_MAX_ADDRESSES / 2];
    size_t named_count;
    struct routing_search *search;
    struct timer search_timer;
    uint64_t settled_ms;
};

static void settle_within(struct ways_in *ways, uint64_t delay_ms)
{
    ways->settled_ms =
        MIN(ways->settled_ms, runtime_now_ms(host_runtime(ways->options.host)) + delay_ms);
}

static size_t held_relays(const struct ways_in *ways)
{
    const struct relay_summary relays = nat_relays(ways->nat);
    return relays.limited + relays.unlimited;
}

static void on_search_ended(void *context, const char *report, bool has_no_network)
{
    (void)report;
    struct ways_in *ways = context;
    ways->search = NULL;
    settle_within(ways, has_no_network ? 0 : LAST_RESERVATION_MS);
}

static void search_for_relays(struct timer *timer)
{
    static const struct provider_events events = { .ended = on_search_ended };
    struct ways_in *ways = CONTAINER_OF(timer, struct ways_in, search_timer);
    const struct ways_in_options *options = &ways->options;
    if (ways->search == NULL && held_relays(ways) == 0)
        ways->search = routing_find_peer(options->routing, options->scope, host_id(options->host),
                                         SEARCH_TIMEOUT_MS, &events, ways);
    timer_start(timer, SEARCH_INTERVAL_MS);
}

static bool listen_on(struct host *host, const char *text, struct error *error)
{
    struct multiaddr address;
    return multiaddr_parse(view_of_string(text), &address, error) &&
           host_listen(host, &address, error);
}

static bool start_listening(const struct ways_in_options *options, struct error *error)
{
    static const char *const if_possible[] = { "/ip6/::/tcp/0", "/ip4/0.0.0.0/udp/0/quic-v1" };
    for (size_t i = 0; i < options->announce.count; i++) {
        struct multiaddr address;
        if (!multiaddr_parse(view_of_string(options->announce.items[i]), &address, error))
            return false;
        host_add_announced_address(options->host, &address);
    }
    for (size_t i = 0; i < options->listen.count; i++)
        if (!listen_on(options->host, options->listen.items[i], error))
            return false;
    if (options->listen.count > 0)
        return true;
    if (!listen_on(options->host, "/ip4/0.0.0.0/tcp/0", error))
        return false;
    for (size_t i = 0; i < COUNT_OF(if_possible); i++)
        listen_on(options->host, if_possible[i], error);
    return true;
}

// They are in every ticket, since a relay that is down is tried until it is back.
static void add_named_routes(struct ways_in *ways, const struct string_list *relays)
{
    for (size_t i = 0; i < relays->count && ways->named_count < COUNT_OF(ways->named_routes); i++) {
        char *route = memory_printf("%s/p2p-circuit", relays->items[i]);
        struct error ignored;
        ways->named_count += multiaddr_parse(view_of_string(route),
                                             &ways->named_routes[ways->named_count], &ignored);
        free(route);
    }
}

struct ways_in *ways_in_open(const struct ways_in_options *options, struct error *error)
{
    if (!start_listening(options, error))
        return NULL;
    struct ways_in *ways = NEW(struct ways_in);
    ways->options = *options;
    ways->finds_relays = options->scope->public_network && options->relays.count == 0;
    ways->settled_ms = UINT64_MAX;
    add_named_routes(ways, &options->relays);
    const struct nat_options nat = { .finds_relays = ways->finds_relays,
                                     .maps_ports = options->maps_ports,
                                     .relays = options->relays };
    ways->nat = nat_open(options->host, &nat, NULL, NULL);
    const bool has_to_wait = ways->finds_relays || ways->named_count > 0 || options->maps_ports;
    settle_within(ways, has_to_wait ? LONGEST_SETTLING_MS : 0);
    timer_init(&ways->search_timer, host_runtime(options->host), search_for_relays);
    if (ways->finds_relays)
        timer_start(&ways->search_timer, 0);
    return ways;
}

void ways_in_close(struct ways_in *ways)
{
    timer_stop(&ways->search_timer);
    if (ways->search != NULL)
        routing_cancel(ways->search);
    nat_close(ways->nat);
    free(ways);
}

static bool is_for_other_networks(const struct multiaddr *address)
{
    return multiaddr_is_relayed(address) || multiaddr_scope(address) == IP_PUBLIC;
}

static bool has_public_address(const struct ways_in *ways)
{
    struct multiaddr own[MAX_OWN_ADDRESSES];
    const size_t count = host_addresses(ways->options.host, own, COUNT_OF(own));
    for (size_t i = 0; i < count; i++)
        if (!multiaddr_is_relayed(&own[i]) && is_for_other_networks(&own[i]))
            return true;
    return false;
}

// With a relay, a port that is mapped later is still used: hole punching tells of it.
bool ways_in_are_settled(struct ways_in *ways)
{
    const size_t held = held_relays(ways);
    if (ways->finds_relays && held > 0)
        settle_within(ways, held > 1 ? 0 : SECOND_RELAY_MS);
    else if (ways->named_count > 0
                 ? held + (nat_relays(ways->nat).failure != NULL) >= ways->named_count
                 : !ways->finds_relays && has_public_address(ways))
        settle_within(ways, 0);
    return runtime_now_ms(host_runtime(ways->options.host)) >= ways->settled_ms;
}

static bool ticket_has(const struct ticket *ticket, const struct multiaddr *address)
{
    for (size_t i = 0; i < ticket->address_count; i++)
        if (multiaddr_equal(&ticket->addresses[i], address))
            return true;
    return false;
}

static void add_address(struct ticket *ticket, const struct multiaddr *address)
{
    if (ticket->address_count < TICKET_MAX_ADDRESSES && !ticket_has(ticket, address))
        ticket->addresses[ticket->address_count++] = *address;
}

void ways_in_fill_ticket(const struct ways_in *ways, struct ticket *ticket)
{
    struct multiaddr own[MAX_OWN_ADDRESSES];
    const size_t count = host_addresses(ways->options.host, own, COUNT_OF(own));
    ticket->sender = *host_id(ways->options.host);
    ticket->address_count = 0;
    for (size_t i = 0; i < ways->named_count; i++)
        add_address(ticket, &ways->named_routes[i]);
    bool has_direct = false;
    for (size_t i = 0; i < count; i++) {
        if (multiaddr_scope(&own[i]) == IP_LOOPBACK)
            continue;
        has_direct |= !multiaddr_is_relayed(&own[i]);
        add_address(ticket, &own[i]);
    }
    for (size_t i = 0; i < count && !has_direct; i++)
        add_address(ticket, &own[i]);
}

// A public address of our own may lie behind a firewall, so it is no substitute for a relay.
bool ways_in_have_outdated(const struct ways_in *ways, const struct ticket *ticket)
{
    struct multiaddr own[MAX_OWN_ADDRESSES];
    const size_t count = host_addresses(ways->options.host, own, COUNT_OF(own));
    const bool has_relay = held_relays(ways) > 0;
    bool has_any = false;
    for (size_t i = 0; i < count && ways->named_count == 0; i++) {
        if (has_relay ? !multiaddr_is_relayed(&own[i]) : !is_for_other_networks(&own[i]))
            continue;
        if (ticket_has(ticket, &own[i]))
            return false;
        has_any = true;
    }
    return has_any;
}

void ways_in_describe(const struct ways_in *ways, struct buffer *out)
{
    const struct relay_summary relays = nat_relays(ways->nat);
    buffer_printf(out, "the ticket works ");
    if (relays.unlimited > 0)
        buffer_printf(out, "from wherever the relay can be reached");
    else if (relays.limited > 0)
        buffer_printf(out, "on this network, and from others if a hole can be punched");
    else if (has_public_address(ways))
        buffer_printf(out, "wherever no firewall blocks this machine's port");
    else
        buffer_printf(out, "only on this network");

    if (relays.failure != NULL)
        buffer_printf(out, "; %s; still trying", relays.failure);
    else if (relays.unlimited == 0 && relays.limited > 0 && !ways->finds_relays)
        buffer_printf(out, "; for the relay to carry the data, give it --relay-allow %s",
                      peer_id_format(host_id(ways->options.host)).text);
    else if (held_relays(ways) == 0)
        buffer_printf(out, ways->finds_relays
                               ? "; no public relay was found yet (--relay names one)"
                           : ways->named_count > 0 ? "; the relay has not answered yet"
                                                   : "; on a private network, --relay widens that");
}
