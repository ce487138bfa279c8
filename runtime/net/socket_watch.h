// Watches, on the loop, the sockets that a library such as c-ares or libcurl owns.
#pragma once

#include "runtime/async/runtime.h"
#include "runtime/base/table.h"

struct socket_watcher {
    struct runtime *runtime;
    // A socket with an error is both readable and writable, so that its owner finds the error.
    void (*ready)(struct socket_watcher *watcher, int fd, bool readable, bool writable);
    struct table watches;
};

// Waiting for neither ends the watch, which must happen before the socket is closed.
void socket_watch(struct socket_watcher *watcher, int fd, bool readable, bool writable);
void socket_watcher_fini(struct socket_watcher *watcher);
