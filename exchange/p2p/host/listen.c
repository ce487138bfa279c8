#include "exchange/p2p/host/listen.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_OWN_ADDRESSES = 64,
    ADDRESS_CACHE_MS = 10000, // any peer can ask for them, and listing interfaces is slow
};

struct listening {
    struct list listeners;
    struct multiaddr addresses[MAX_OWN_ADDRESSES];
    size_t announced_count, count;
    uint64_t fresh_until_ms;
};

struct listening *listening_new(void)
{
    return NEW(struct listening);
}

void listening_stop(struct listening *listening)
{
    LIST_EACH (struct transport_listener, listener, &listening->listeners, link) {
        list_remove(&listener->link);
        listener->close(listener);
    }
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

static void add_address(struct listening *listening, struct multiaddr address)
{
    for (size_t i = 0; i < listening->count; i++)
        if (view_equal(multiaddr_bytes(&listening->addresses[i]), multiaddr_bytes(&address)))
            return;
    if (listening->count < MAX_OWN_ADDRESSES)
        listening->addresses[listening->count++] = address;
}

void host_add_announced_address(struct host *host, const struct multiaddr *address)
{
    struct listening *listening = host->listening;
    struct multiaddr bare = *address;
    struct peer_id ignored;
    multiaddr_take_peer(&bare, &ignored);
    listening->count = listening->announced_count;
    add_address(listening, bare);
    listening->announced_count = listening->count;
    addresses_changed(host);
}

static void add_interfaces(struct listening *listening, struct multiaddr address, int family)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return;
    for (const struct ifaddrs *each = interfaces; each != NULL; each = each->ifa_next) {
        const struct sockaddr *own = each->ifa_addr;
        if (own != NULL && own->sa_family == family && (each->ifa_flags & IFF_UP) &&
            ip_scope_of(own) != IP_LINK_LOCAL && multiaddr_set_ip(&address, own))
            add_address(listening, address);
    }
    freeifaddrs(interfaces);
}

static bool is_wildcard(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return ((const struct sockaddr_in *)address)->sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

size_t host_addresses(const struct host *host, struct multiaddr *out, size_t capacity)
{
    struct listening *listening = host->listening;
    const uint64_t now_ms = runtime_now_ms(host->runtime);
    if (now_ms >= listening->fresh_until_ms) {
        listening->fresh_until_ms = now_ms + ADDRESS_CACHE_MS;
        listening->count = listening->announced_count;
        LIST_EACH (struct transport_listener, listener, &listening->listeners, link) {
            struct sockaddr_storage ip;
            if (multiaddr_ip(&listener->address, &ip) && is_wildcard(&ip))
                add_interfaces(listening, listener->address, ip.ss_family);
            else
                add_address(listening, listener->address);
        }
    }
    const size_t count = MIN(listening->count, capacity);
    for (size_t i = 0; i < count; i++)
        out[i] = listening->addresses[i];
    return count;
}
