// Takes connections from a listening socket, and pauses when descriptors or memory run out.
#pragma once

#include "runtime/net/socket_address.h"
#include "runtime/net/socket_watch.h"

struct acceptor;

struct acceptor_events {
    // Takes the descriptor, which does not block.
    void (*accepted)(struct acceptor *acceptor, int fd, const struct sockaddr_storage *remote);
    // At each pause, so that the owner can close a connection that it can spare.
    void (*starved)(struct acceptor *acceptor);
};

struct acceptor {
    const struct acceptor_events *events;
    int fd;
    struct socket_watcher socket;
    struct timer pause;
    bool is_starved, is_full;
};

// A socket for acceptor_init, or -1 with only the cause. Fills in the port that was bound.
int acceptor_listen(struct sockaddr_storage *address, bool is_ip6_alone, struct error *error);
// Takes the descriptor.
void acceptor_init(struct acceptor *acceptor, struct runtime *runtime, int fd,
                   const struct acceptor_events *events);
// While the owner is full, connections wait in the kernel's queue.
void acceptor_set_full(struct acceptor *acceptor, bool is_full);
void acceptor_fini(struct acceptor *acceptor);
