// A UDP socket that moves many packets in one system call (UDP_SEGMENT and UDP_GRO), and knows
// which of its IPs each was for.
#pragma once

#include "runtime/base/bytes.h"
#include "runtime/base/span.h"
#include "runtime/net/socket_address.h"

struct udp_socket {
    int fd;
    struct sockaddr_storage address; // with the real port
    bool lacks_offload;
};

// Fails with only the cause.
MUST_CHECK bool udp_socket_open(struct udp_socket *udp, const struct sockaddr_storage *address,
                                struct error *error);

struct udp_packets {
    struct view bytes;
    size_t packet_bytes; // of each but the last
    struct sockaddr_storage local, remote;
};

// False if nothing is waiting. `into` holds 64 KiB or more.
MUST_CHECK bool udp_socket_receive(const struct udp_socket *udp, struct span into,
                                   struct udp_packets *packets);
// Returns 0 or an errno. A wildcard in `local` leaves the IP to the kernel.
int udp_socket_send(struct udp_socket *udp, const struct udp_packets *packets);
