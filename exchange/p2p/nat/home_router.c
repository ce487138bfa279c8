#include "exchange/p2p/nat/home_router.h"

#include "runtime/base/log.h"
#include "runtime/net/ip_scope.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <miniupnpc/miniupnpc.h>
#include <miniupnpc/upnpcommands.h>
#include <natpmp.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    NAT_PMP_WAIT_MS = 250,
    NAT_PMP_TRIES = 3,
    UPNP_SEARCH_MS = 1000,
    UPNP_TRIES = 3, // the first for the same port outside, the others for random ones
    FIRST_RANDOM_PORT = 10000,
};

// clang-format off
#define NAT_PMP_FUNCTIONS(X) \
    X(initnatpmp) X(closenatpmp) X(sendpublicaddressrequest) X(sendnewportmappingrequest) \
    X(readnatpmpresponseorretry)
#define UPNP_FUNCTIONS(X) \
    X(upnpDiscover) X(freeUPNPDevlist) X(UPNP_GetIGDFromUrl) X(FreeUPNPUrls) \
    X(UPNP_GetExternalIPAddress) X(UPNP_AddPortMapping) X(UPNP_DeletePortMapping)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define POINTER(name) __typeof__(name) *name;
#define FIND(name) &&(*(void **)&functions->name = dlsym(library, #name)) != NULL
#define TEXT_OF(number) #number
#define UPNP_LIBRARY(version) "libminiupnpc.so." TEXT_OF(version)

struct mapping_functions {
    NAT_PMP_FUNCTIONS(POINTER)
    UPNP_FUNCTIONS(POINTER)
};

static bool load_libraries(struct mapping_functions *functions)
{
    void *library = dlopen("libnatpmp.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library != NULL NAT_PMP_FUNCTIONS(FIND)) {
        library = dlopen(UPNP_LIBRARY(MINIUPNPC_API_VERSION), RTLD_LAZY | RTLD_LOCAL);
        if (library != NULL UPNP_FUNCTIONS(FIND))
            return true;
    }
    log_warn("ports cannot be mapped: %s", dlerror());
    return false;
}

static bool has_public_ip(const struct home_router *router)
{
    const struct sockaddr_in ip = { .sin_family = AF_INET, .sin_addr = router->outside_ip };
    return ip_scope_of((const struct sockaddr *)&ip) == IP_PUBLIC;
}

// The library sends the request again as it falls due, and would go on for two minutes.
static bool await_response(const struct mapping_functions *functions, natpmp_t *client,
                           natpmpresp_t *response)
{
    int result = NATPMP_TRYAGAIN;
    for (size_t i = 0; i < NAT_PMP_TRIES && result == NATPMP_TRYAGAIN; i++) {
        poll(&(struct pollfd){ .fd = client->s, .events = POLLIN }, 1, NAT_PMP_WAIT_MS);
        result = functions->readnatpmpresponseorretry(client, response);
    }
    return result == 0;
}

// A lease of 0 removes the mappings. Returns whether the router speaks the protocol.
static bool ask_by_nat_pmp(const struct mapping_functions *functions, natpmp_t *client,
                           struct home_router *router, uint32_t lease_s)
{
    natpmpresp_t response;
    if (functions->sendpublicaddressrequest(client) < 0 ||
        !await_response(functions, client, &response))
        return false;
    router->outside_ip = response.pnu.publicaddress.addr;
    for (size_t i = 0; i < router->port_count; i++) {
        struct port_mapping *port = &router->ports[i];
        const uint16_t wanted = lease_s == 0         ? 0
                                : port->outside != 0 ? port->outside
                                                     : port->inside;
        port->outside = 0;
        if (has_public_ip(router) &&
            functions->sendnewportmappingrequest(
                client, port->is_udp ? NATPMP_PROTOCOL_UDP : NATPMP_PROTOCOL_TCP, port->inside,
                wanted, lease_s) >= 0 &&
            await_response(functions, client, &response) &&
            response.pnu.newportmapping.privateport == port->inside) {
            port->outside = response.pnu.newportmapping.mappedpublicport;
            router->lease_s = MIN(router->lease_s, response.pnu.newportmapping.lifetime);
        }
    }
    return true;
}

// Any machine on the LAN may answer the search, and name any URL. Only the gateway's own counts.
static void find_description(const struct mapping_functions *functions, struct in_addr gateway,
                             struct home_router *router)
{
    char ip[INET_ADDRSTRLEN], start[32];
    const size_t length = (size_t)snprintf(start, sizeof start, "http://%s",
                                           inet_ntop(AF_INET, &gateway, ip, sizeof ip));
    struct UPNPDev *devices = functions->upnpDiscover(UPNP_SEARCH_MS, NULL, NULL, 0, 0, 2, NULL);
    for (const struct UPNPDev *device = devices; device != NULL; device = device->pNext) {
        const char *url = device->descURL;
        if (router->description_url[0] == '\0' && strncmp(url, start, length) == 0 &&
            (url[length] == ':' || url[length] == '/'))
            snprintf(router->description_url, sizeof router->description_url, "%s", url);
    }
    functions->freeUPNPDevlist(devices);
}

struct upnp_gateway {
    struct UPNPUrls urls;
    struct IGDdatas data;
    char own_ip[64];
};

static void set_upnp_port(const struct mapping_functions *functions,
                          const struct upnp_gateway *gateway, struct port_mapping *port,
                          uint32_t lease_s)
{
    const char *url = gateway->urls.controlURL, *service = gateway->data.first.servicetype;
    const char *protocol = port->is_udp ? "UDP" : "TCP";
    char inside[8], outside[8], lease[16];
    snprintf(inside, sizeof inside, "%u", port->inside);
    snprintf(outside, sizeof outside, "%u", port->outside);
    snprintf(lease, sizeof lease, "%u", lease_s);
    if (lease_s == 0 && port->outside != 0)
        functions->UPNP_DeletePortMapping(url, service, outside, protocol, NULL);
    uint16_t wanted = port->outside != 0 ? port->outside : port->inside;
    port->outside = 0;
    for (size_t i = 0; i < UPNP_TRIES && lease_s > 0 && port->outside == 0; i++) {
        snprintf(outside, sizeof outside, "%u", wanted);
        if (functions->UPNP_AddPortMapping(url, service, outside, inside, gateway->own_ip,
                                           "blockfetch", protocol, NULL, lease) == 0)
            port->outside = wanted;
        wanted =
            (uint16_t)(FIRST_RANDOM_PORT + randombytes_uniform(UINT16_MAX - FIRST_RANDOM_PORT));
    }
}

static bool ask_by_upnp(const struct mapping_functions *functions, struct in_addr gateway_ip,
                        struct home_router *router, uint32_t lease_s)
{
    struct upnp_gateway gateway = { 0 };
    if (router->description_url[0] == '\0')
        find_description(functions, gateway_ip, router);
    char outside_ip[64] = "";
    const bool answers =
        router->description_url[0] != '\0' &&
        functions->UPNP_GetIGDFromUrl(router->description_url, &gateway.urls, &gateway.data,
                                      gateway.own_ip, sizeof gateway.own_ip) == 1 &&
        functions->UPNP_GetExternalIPAddress(gateway.urls.controlURL,
                                             gateway.data.first.servicetype, outside_ip) == 0 &&
        inet_pton(AF_INET, outside_ip, &router->outside_ip) == 1;
    for (size_t i = 0; answers && i < router->port_count; i++)
        set_upnp_port(functions, &gateway, &router->ports[i], has_public_ip(router) ? lease_s : 0);
    functions->FreeUPNPUrls(&gateway.urls);
    return answers;
}

// libnatpmp would look in /proc/net, which the hardened service cannot see.
static bool find_default_gateway(struct in_addr *gateway)
{
    FILE *routes = fopen("/proc/self/net/route", "re");
    char line[256], destination[16], via[16];
    gateway->s_addr = 0;
    while (routes != NULL && gateway->s_addr == 0 && fgets(line, sizeof line, routes) != NULL)
        if (sscanf(line, "%*s %15s %15s", destination, via) == 2 &&
            strcmp(destination, "00000000") == 0)
            gateway->s_addr = (in_addr_t)strtoul(via, NULL, 16);
    if (routes != NULL)
        fclose(routes);
    return gateway->s_addr != 0;
}

static void ask(struct home_router *router, uint32_t lease_s)
{
    const bool uses_upnp = router->protocol == MAPPING_UPNP;
    struct mapping_functions functions;
    natpmp_t client = { .s = -1 };
    struct in_addr gateway;
    router->protocol = MAPPING_NONE;
    router->lease_s = lease_s;
    if (!find_default_gateway(&gateway) || !load_libraries(&functions))
        return;
    if (functions.initnatpmp(&client, true, gateway.s_addr) == 0) {
        if (!uses_upnp && ask_by_nat_pmp(&functions, &client, router, lease_s))
            router->protocol = MAPPING_NAT_PMP;
        else if (ask_by_upnp(&functions, gateway, router, lease_s))
            router->protocol = MAPPING_UPNP;
    }
    functions.closenatpmp(&client);
    if (router->protocol != MAPPING_UPNP)
        router->description_url[0] = '\0';
}

void home_router_map(struct home_router *router)
{
    ask(router, PORT_LEASE_S);
}

void home_router_unmap(struct home_router *router)
{
    if (router->protocol != MAPPING_NONE)
        ask(router, 0);
}
