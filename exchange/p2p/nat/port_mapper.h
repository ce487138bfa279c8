// Keeps the ports that we listen on at a private IPv4 address mapped on the home router.
#pragma once

#include "exchange/p2p/host.h"

struct port_mapper;

// Called when the mapped addresses change.
typedef void mapped_callback(void *context, const struct multiaddr *addresses, size_t count);

struct port_mapper *port_mapper_open(struct host *host, mapped_callback *mapped, void *context);
// Removes the mappings; the loop runs until the router has been told.
void port_mapper_close(struct port_mapper *mapper);
// "NAT-PMP" or "UPnP" while a port is mapped; else NULL.
const char *port_mapper_protocol(const struct port_mapper *mapper);
