// Addresses as URLs and the Host header write them.
#pragma once

#include "runtime/base/bytes.h"

#include <sys/socket.h>

#define HOST_NAME_CHARACTERS "0123456789-.abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// The host, without a final ":PORT". `port` is that, or "".
struct view host_port_split(const char *text, const char **port);
// "IPv4" or "[IPv6]".
MUST_CHECK bool host_to_socket(struct view host, uint16_t port, struct sockaddr_storage *address);
// "IPv4:PORT", "[IPv6]:PORT" or "localhost:PORT". Fails with STATUS_USAGE.
MUST_CHECK bool listen_address_parse(const char *text, struct sockaddr_storage *address,
                                     struct error *error);
// The same, or "/unix/PATH", or TCP as a multiaddr.
MUST_CHECK bool api_address_parse(const char *text, struct sockaddr_storage *address,
                                  struct error *error);
