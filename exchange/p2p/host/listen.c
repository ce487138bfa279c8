#include "exchange/p2p/host/listen.h"

#include "exchange/p2p/address/circuit_address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_OWN_ADDRESSES = 64,
    ADDRESS_CACHE_MS = 10000, // any peer can ask for them, and listing interfaces is slow
};

struct address_set {
    struct multiaddr *items;
    size_t count, capacity;
};

struct listening {
    struct list listeners, unlisted, advertised;
    struct multiaddr announced[MAX_OWN_ADDRESSES], listened[MAX_OWN_ADDRESSES];
    size_t announced_count, listened_count;
    uint64_t fresh_until_ms; // of `listened`
};

struct listening *listening_new(void)
{
    return NEW(struct listening);
}

void listening_stop(struct listening *listening)
{
    while (listening->unlisted.head != NULL)
        list_append(&listening->listeners, listening->unlisted.head);
    LIST_EACH (struct transport_listener, listener, &listening->listeners, link) {
        list_remove(&listener->link);
        listener->close(listener);
    }
}

void listening_add_unlisted(struct listening *listening, struct transport_listener *listener)
{
    list_append(&listening->unlisted, &listener->link);
}

static void addresses_changed(struct host *host)
{
    host->listening->fresh_until_ms = 0;
    host_push_soon(host);
}

bool host_listen(struct host *host, const struct multiaddr *address, struct error *error)
{
    const struct transport *transport = transport_for_listening(address);
    const struct multiaddr_text name = multiaddr_format(address);
    if (transport_why_off(address) != NULL)
        return FAIL(error, STATUS_USAGE, "listen on %s: %s", name.text, transport_why_off(address));
    if (transport == NULL)
        return FAIL(error, STATUS_USAGE, "listen on %s: expected " LISTEN_FORMS, name.text);
    struct multiaddr bare = *address;
    struct peer_id ignored;
    multiaddr_take_peer(&bare, &ignored);
    struct transport_listener *listener = transport->listen(host, &bare, error);
    if (listener == NULL)
        return FAIL_WITHIN(error, "listen on %s", name.text);
    list_append(&host->listening->listeners, &listener->link);
    addresses_changed(host);
    return true;
}

static void add_address(struct address_set *set, const struct multiaddr *address)
{
    for (size_t i = 0; i < set->count; i++)
        if (multiaddr_equal(&set->items[i], address))
            return;
    if (set->count < set->capacity)
        set->items[set->count++] = *address;
}

void host_add_announced_address(struct host *host, const struct multiaddr *address)
{
    struct listening *listening = host->listening;
    struct multiaddr bare = *address;
    struct peer_id ignored;
    multiaddr_take_peer(&bare, &ignored);
    struct address_set set = { listening->announced, listening->announced_count,
                               MAX_OWN_ADDRESSES };
    add_address(&set, &bare);
    listening->announced_count = set.count;
    addresses_changed(host);
}

void host_advertise(struct host *host, struct own_address *own)
{
    list_append(&host->listening->advertised, &own->link);
    addresses_changed(host);
}

void host_withdraw(struct host *host, struct own_address *own)
{
    if (own->link.list != NULL)
        addresses_changed(host);
    list_remove(&own->link);
}

static void add_interfaces(struct address_set *set, struct multiaddr address, int family)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return;
    for (const struct ifaddrs *each = interfaces; each != NULL; each = each->ifa_next) {
        const struct sockaddr *own = each->ifa_addr;
        if (own != NULL && own->sa_family == family && (each->ifa_flags & IFF_UP) &&
            ip_scope_of(own) != IP_LINK_LOCAL && multiaddr_set_ip(&address, own))
            add_address(set, &address);
    }
    freeifaddrs(interfaces);
}

static void add_listened(const struct host *host, struct address_set *out)
{
    struct listening *listening = host->listening;
    const uint64_t now_ms = runtime_now_ms(host->runtime);
    if (now_ms >= listening->fresh_until_ms) {
        struct address_set set = { listening->listened, 0, MAX_OWN_ADDRESSES };
        LIST_EACH (struct transport_listener, listener, &listening->listeners, link) {
            struct sockaddr_storage ip;
            if (multiaddr_ip(&listener->address, &ip) && socket_address_is_wildcard(&ip))
                add_interfaces(&set, listener->address, ip.ss_family);
            else
                add_address(&set, &listener->address);
        }
        listening->listened_count = set.count;
        listening->fresh_until_ms = now_ms + ADDRESS_CACHE_MS;
    }
    for (size_t i = 0; i < listening->listened_count; i++)
        add_address(out, &listening->listened[i]);
}

size_t host_listened_addresses(const struct host *host, struct multiaddr *out, size_t capacity)
{
    struct address_set set = { out, 0, capacity };
    add_listened(host, &set);
    return set.count;
}

size_t host_addresses(const struct host *host, struct multiaddr *out, size_t capacity)
{
    const struct listening *listening = host->listening;
    struct address_set set = { out, 0, capacity };
    for (size_t i = 0; i < listening->announced_count; i++)
        add_address(&set, &listening->announced[i]);
    LIST_EACH (struct own_address, own, &listening->advertised, link)
        add_address(&set, &own->address);
    add_listened(host, &set);
    return set.count;
}
