// Asks the default gateway to forward ports, by NAT-PMP or else UPnP. Every call blocks, for some
// seconds if nothing answers. The libraries are loaded on first use.
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_PORT_MAPPINGS = 4, PORT_LEASE_S = 3600 };

enum mapping_protocol { MAPPING_NONE, MAPPING_NAT_PMP, MAPPING_UPNP };

struct port_mapping {
    bool is_udp;
    uint16_t inside, outside; // `outside` is 0 unless it is mapped
};

struct home_router {
    struct port_mapping ports[MAX_PORT_MAPPINGS];
    size_t port_count;

    enum mapping_protocol protocol;
    struct in_addr outside_ip;
    uint32_t lease_s;
    char description_url[256]; // of UPnP, once found
};

// Makes or renews the mappings. A router whose outside address is not public is asked for none.
void home_router_map(struct home_router *router);
void home_router_unmap(struct home_router *router);
