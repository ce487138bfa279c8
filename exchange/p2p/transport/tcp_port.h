// Port reuse. Connections to public peers leave from one port, the listening one if there is one.
// So what a peer sees of us is where a NAT would let others in, and hole punching can aim there.
#pragma once

#include "exchange/p2p/host/host_state.h"

// Offers a listening socket's port, which is taken if it is the first that could be of use.
void tcp_port_offer(struct host *host, int fd, const struct sockaddr_storage *local);
// These return a socket that is connecting, or -1 with errno.
int tcp_connect_from_shared_port(struct host *host, const struct sockaddr_storage *remote);
int tcp_connect_from_any_port(const struct sockaddr_storage *remote);
