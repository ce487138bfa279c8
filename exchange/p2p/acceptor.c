#include "exchange/p2p/acceptor.h"

#include "runtime/log.h"

#include <errno.h>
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
