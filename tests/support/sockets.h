// Plain blocking sockets. These fail the test if they cannot do as asked.
#pragma once

#include "exchange/p2p/address/multiaddr.h"

#include <sys/socket.h>

// `type` is SOCK_STREAM or SOCK_DGRAM. A `port` of 0 is replaced by the one that the system picks.
int socket_bound_to(int type, const char *ipv4, uint16_t *port);
// Over TCP. `receive_bytes` is the size of the kernel's buffer, or 0 for the usual.
int socket_connected_to(struct multiaddr address, int receive_bytes);
