#include "exchange/p2p/nat/port_mapper.h"

#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/address/multiaddr_component.h"
#include "exchange/p2p/nat/home_router.h"
#include "runtime/base/log.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SHORTEST_RENEWAL_S = 10,
    LONGEST_RENEWAL_S = 600, // a router that has restarted has forgotten the mappings
};

struct port_mapper {
    struct host *host; // NULL once closed
    mapped_callback *mapped;
    void *context;
    struct timer timer; // runs unless the job does
    struct pool_job job;
    struct home_router router; // the job's, while that runs
    struct multiaddr listened[MAX_PORT_MAPPINGS], outside[MAX_PORT_MAPPINGS];
    size_t outside_count;
    const char *protocol;
};

static void add_port(struct port_mapper *mapper, const struct multiaddr *address)
{
    struct home_router *router = &mapper->router;
    struct view rest = multiaddr_bytes(address);
    struct component ip, port;
    if (router->port_count == MAX_PORT_MAPPINGS || !component_take(&rest, &ip) ||
        !component_take(&rest, &port) || ip.protocol->code != CODE_IP4 ||
        port.protocol->value != VALUE_PORT || multiaddr_scope(address) != IP_PRIVATE ||
        multiaddr_is_relayed(address))
        return;
    const struct port_mapping wanted = { port.protocol->code != CODE_TCP, port_of(port.value), 0 };
    for (size_t i = 0; i < router->port_count; i++)
        if (router->ports[i].is_udp == wanted.is_udp && router->ports[i].inside == wanted.inside)
            return;
    mapper->listened[router->port_count] = *address;
    router->ports[router->port_count++] = wanted;
}

static void map(struct pool_job *job)
{
    home_router_map(&CONTAINER_OF(job, struct port_mapper, job)->router);
}

static void unmap(struct pool_job *job)
{
    home_router_unmap(&CONTAINER_OF(job, struct port_mapper, job)->router);
}

static void free_mapper(struct pool_job *job)
{
    free(CONTAINER_OF(job, struct port_mapper, job));
}

// The pool for what may be slow to answer, so that the store never waits for a router.
static void start_job(struct port_mapper *mapper, struct pool_job job)
{
    mapper->job = job;
    runtime_offload(mapper->timer.runtime, POOL_USER_FILES, &mapper->job);
}

static void on_mapped(struct pool_job *job)
{
    struct port_mapper *mapper = CONTAINER_OF(job, struct port_mapper, job);
    const struct home_router *router = &mapper->router;
    if (mapper->host == NULL) {
        start_job(mapper, (struct pool_job){ unmap, free_mapper });
        return;
    }
    const char *protocol = router->protocol == MAPPING_UPNP ? "UPnP" : "NAT-PMP";
    size_t count = 0;
    bool has_changed = false;
    for (size_t i = 0; router->protocol != MAPPING_NONE && i < router->port_count; i++) {
        const struct sockaddr_in outside = { .sin_family = AF_INET,
                                             .sin_port = htons(router->ports[i].outside),
                                             .sin_addr = router->outside_ip };
        if (outside.sin_port == 0)
            continue;
        const struct multiaddr address =
            multiaddr_at_socket(&mapper->listened[i], (const struct sockaddr *)&outside);
        if (count >= mapper->outside_count || !multiaddr_equal(&mapper->outside[count], &address)) {
            log_info("the router forwards %s, by %s", multiaddr_format(&address).text, protocol);
            has_changed = true;
        }
        mapper->outside[count++] = address;
    }
    has_changed |= count != mapper->outside_count;
    mapper->outside_count = count;
    mapper->protocol = count > 0 ? protocol : NULL;
    const uint64_t pause_s = MIN(MAX(router->lease_s / 2, SHORTEST_RENEWAL_S), LONGEST_RENEWAL_S);
    timer_start(&mapper->timer, 1000 * pause_s);
    if (has_changed)
        mapper->mapped(mapper->context, mapper->outside, count);
}

static void on_due(struct timer *timer)
{
    struct port_mapper *mapper = CONTAINER_OF(timer, struct port_mapper, timer);
    struct multiaddr own[2 * PEER_MAX_ADDRESSES];
    const size_t count = host_listened_addresses(mapper->host, own, COUNT_OF(own));
    for (size_t i = 0; i < count; i++)
        add_port(mapper, &own[i]);
    if (mapper->router.port_count > 0)
        start_job(mapper, (struct pool_job){ map, on_mapped });
    else
        timer_start(timer, (uint64_t)LONGEST_RENEWAL_S * 1000);
}

struct port_mapper *port_mapper_open(struct host *host, mapped_callback *mapped, void *context)
{
    struct port_mapper *mapper = NEW(struct port_mapper);
    *mapper = (struct port_mapper){ .host = host, .mapped = mapped, .context = context };
    timer_init(&mapper->timer, host_runtime(host), on_due);
    timer_start(&mapper->timer, 0);
    return mapper;
}

void port_mapper_close(struct port_mapper *mapper)
{
    mapper->host = NULL;
    if (!timer_is_running(&mapper->timer))
        return;
    timer_stop(&mapper->timer);
    start_job(mapper, (struct pool_job){ unmap, free_mapper });
}

const char *port_mapper_protocol(const struct port_mapper *mapper)
{
    return mapper->protocol;
}
