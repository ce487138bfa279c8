#include "runtime/net/acceptor.h"

#include "runtime/base/log.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

enum {
    ACCEPTS_PER_EVENT = 8, // each may lead to a handshake of about half a millisecond
    ACCEPT_PAUSE_MS = 100,
};

// Those who wait stay in the kernel's queue, which would wake us without end.
static void watch_if_able(struct acceptor *acceptor)
{
    const bool is_able = !acceptor->is_full && !timer_is_running(&acceptor->pause);
    socket_watch(&acceptor->socket, acceptor->fd, is_able, false);
}

static void resume_accepting(struct timer *timer)
{
    watch_if_able(CONTAINER_OF(timer, struct acceptor, pause));
}

static void pause_accepting(struct acceptor *acceptor, int cause)
{
    if (!acceptor->is_starved)
        log_warn("cannot accept connections for now: %s", strerror(cause));
    acceptor->is_starved = true;
    timer_start(&acceptor->pause, ACCEPT_PAUSE_MS);
    watch_if_able(acceptor);
    acceptor->events->starved(acceptor);
}

static void accept_some(struct socket_watcher *socket, int fd, bool readable, bool writable)
{
    (void)readable, (void)writable;
    struct acceptor *acceptor = CONTAINER_OF(socket, struct acceptor, socket);
    for (size_t i = 0; i < ACCEPTS_PER_EVENT && !acceptor->is_full; i++) {
        struct sockaddr_storage remote = { 0 };
        socklen_t size = sizeof remote;
        const int accepted =
            accept4(fd, (struct sockaddr *)&remote, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (accepted < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                pause_accepting(acceptor, errno);
            else
                acceptor->is_starved = false;
            return;
        }
        acceptor->events->accepted(acceptor, accepted, &remote);
    }
}

int acceptor_listen(struct sockaddr_storage *address, bool is_ip6_alone, struct error *error)
{
    const int on = 1;
    socklen_t size = socket_address_length(address);
    const int fd = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && address->ss_family == AF_INET6 && is_ip6_alone)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, (struct sockaddr *)address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, (struct sockaddr *)address, &size) == 0)
        return fd;
    error_set(error, errno == EACCES ? STATUS_USAGE : STATUS_FAILED, "%s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

void acceptor_init(struct acceptor *acceptor, struct runtime *runtime, int fd,
                   const struct acceptor_events *events)
{
    *acceptor = (struct acceptor){ .events = events,
                                   .fd = fd,
                                   .socket = { .runtime = runtime, .ready = accept_some } };
    timer_init(&acceptor->pause, runtime, resume_accepting);
    watch_if_able(acceptor);
}

void acceptor_set_full(struct acceptor *acceptor, bool is_full)
{
    if (acceptor->is_full == is_full)
        return;
    acceptor->is_full = is_full;
    watch_if_able(acceptor);
}

void acceptor_fini(struct acceptor *acceptor)
{
    socket_watcher_fini(&acceptor->socket);
    close(acceptor->fd);
    timer_stop(&acceptor->pause);
}
