#include "exchange/p2p/transport/tcp_port.h"

#include "exchange/p2p/address/circuit_address.h"

#include <errno.h>
#include <unistd.h>

static const int on = 1;

// A listener is bound before it allows reuse, so a second daemon still finds the port taken.
void tcp_port_offer(struct host *host, int fd, const struct sockaddr_storage *local)
{
    struct shared_port *port = host_shared_port(host, local->ss_family);
    if (port->is_listened_on || ip_scope_of((const struct sockaddr *)local) == IP_LOOPBACK)
        return;
    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    *port = (struct shared_port){ *local, true };
}

static int connect_from(struct sockaddr_storage *local_or_null, int type,
                        const struct sockaddr_storage *remote)
{
    socklen_t size = socket_address_length(remote);
    const int fd = socket(remote->ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct sockaddr *local = (struct sockaddr *)local_or_null;
    if (local != NULL && remote->ss_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    const bool is_bound =
        local == NULL || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                          setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on) == 0 &&
                          bind(fd, local, size) == 0 && getsockname(fd, local, &size) == 0);
    if (is_bound &&
        (connect(fd, (const struct sockaddr *)remote, size) == 0 || errno == EINPROGRESS))
        return fd;
    const int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

// A listener on one interface is of no use for a peer that is routed through another. Connecting a
// datagram socket sends nothing.
static bool is_on_route(const struct sockaddr_storage *local, const struct sockaddr_storage *remote)
{
    if (socket_address_is_wildcard(local))
        return true;
    struct sockaddr_storage source = { .ss_family = remote->ss_family };
    const int fd = connect_from(NULL, SOCK_DGRAM, remote);
    if (fd < 0)
        return false;
    getsockname(fd, (struct sockaddr *)&source, &(socklen_t){ sizeof source });
    close(fd);
    const struct multiaddr routed = multiaddr_of_socket((const struct sockaddr *)&source);
    const struct multiaddr bound = multiaddr_of_socket((const struct sockaddr *)local);
    return multiaddr_has_same_ip(&routed, &bound);
}

int tcp_connect_from_shared_port(struct host *host, const struct sockaddr_storage *remote)
{
    struct sockaddr_storage *local = &host_shared_port(host, remote->ss_family)->local;
    local->ss_family = remote->ss_family; // with no listener, the first bind picks the port
    if (is_on_route(local, remote))
        return connect_from(local, SOCK_STREAM, remote);
    errno = EADDRNOTAVAIL;
    return -1;
}

int tcp_connect_from_any_port(const struct sockaddr_storage *remote)
{
    return connect_from(NULL, SOCK_STREAM, remote);
}
