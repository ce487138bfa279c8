#include "runtime/net/socket_watch.h"

#include "runtime/async/loop.h"

#include <stdlib.h>
#include <uv.h>

struct watch {
    struct table_entry entry;
    struct socket_watcher *watcher;
    uv_poll_t poll;
    int fd;
    int events;
};

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = CONTAINER_OF(poll, struct watch, poll);
    if (status < 0) {
        // libuv stops watching at an error, but the owner may go on using the socket.
        uv_poll_start(poll, watch->events, on_ready);
        events = UV_READABLE | UV_WRITABLE;
    }
    watch->watcher->ready(watch->watcher, watch->fd, events & UV_READABLE, events & UV_WRITABLE);
}

static void free_watch(uv_handle_t *poll)
{
    free(CONTAINER_OF(poll, struct watch, poll));
}

static void end_watch(struct watch *watch)
{
    table_remove(&watch->watcher->watches, &watch->entry);
    uv_close((uv_handle_t *)&watch->poll, free_watch);
}

void socket_watch(struct socket_watcher *watcher, int fd, bool readable, bool writable)
{
    struct watch *watch =
        TABLE_FIND(&watcher->watches, view_of(&fd, sizeof fd), struct watch, entry);
    if (!readable && !writable) {
        if (watch != NULL)
            end_watch(watch);
        return;
    }
    if (watch == NULL) {
        watch = NEW(struct watch);
        // If the socket cannot be watched, its owner's deadline ends the wait.
        if (uv_poll_init(loop_handle(watcher->runtime), &watch->poll, fd) != 0) {
            free(watch);
            return;
        }
        watch->watcher = watcher;
        watch->fd = fd;
        table_add(&watcher->watches, &watch->entry, view_of(&watch->fd, sizeof watch->fd));
    }
    watch->events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
    uv_poll_start(&watch->poll, watch->events, on_ready);
}

void socket_watcher_fini(struct socket_watcher *watcher)
{
    TABLE_EACH (struct watch, watch, &watcher->watches, entry)
        end_watch(watch);
}
