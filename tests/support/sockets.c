#include "tests/support/sockets.h"

#include "exchange/p2p/address/multiaddr.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>

int socket_bound_to(int type, const char *ipv4, uint16_t *port)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(*port),
                                   .sin_addr = { inet_addr(ipv4) } };
    socklen_t length = sizeof address;
    const int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(fd, (struct sockaddr *)&address, length), 0);
    cr_assert_eq(getsockname(fd, (struct sockaddr *)&address, &length), 0);
    *port = ntohs(address.sin_port);
    return fd;
}

int socket_connected_to(struct multiaddr address, int receive_bytes)
{
    struct sockaddr_storage target;
    cr_assert(multiaddr_to_socket(&address, &target));
    const int fd = socket(target.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (receive_bytes > 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &receive_bytes, sizeof receive_bytes);
    cr_assert_eq(connect(fd, (struct sockaddr *)&target, socket_address_length(&target)), 0);
    return fd;
}
