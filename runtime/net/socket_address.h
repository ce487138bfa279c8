// What differs between IPv4 and IPv6 socket addresses.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

static inline socklen_t socket_address_length(const struct sockaddr_storage *address)
{
    return address->ss_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}
