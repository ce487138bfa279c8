#include "exchange/http/connection_pool.h"

#include "runtime/async/loop.h"
#include "runtime/net/socket_watch.h"

#include <stdlib.h>
#include <uv.h>

enum {
    MAX_KEPT_CONNECTIONS = 128, // beyond it, the oldest idle one is closed
    IDLE_MS = 30000,            // idle connections are probed, which should not go on for ever
};

struct connection_pool {
    struct connection_pools *pools;
    struct table_entry entry;
    char *proxy;
    CURLM *multi;
    struct list transfers;
    struct socket_watcher sockets;
    struct timer curl_timer;
    struct task curl_task;
    uv_timer_t idle; // unlike one of ours, it does not keep the loop running
};

static void on_socket_ready(struct socket_watcher *sockets, int fd, bool readable, bool writable)
{
    struct connection_pool *pool = CONTAINER_OF(sockets, struct connection_pool, sockets);
    const int events = (readable ? CURL_CSELECT_IN : 0) | (writable ? CURL_CSELECT_OUT : 0);
    int count = 0;
    const CURLMcode code = libcurl.multi_socket_action(pool->multi, fd, events, &count);
    while (code != CURLM_OK && pool->transfers.count > 0)
        pool->pools->broke(LIST_FIRST_OF(&pool->transfers, struct pooled_transfer, link), code);
    for (const CURLMsg *message; (message = libcurl.multi_info_read(pool->multi, &count));) {
        void *transfer = NULL;
        libcurl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        pool->pools->ended(transfer, message->data.result);
    }
}

static void run_curl(struct task *task)
{
    struct connection_pool *pool = CONTAINER_OF(task, struct connection_pool, curl_task);
    on_socket_ready(&pool->sockets, CURL_SOCKET_TIMEOUT, false, false);
}

static void on_curl_timer(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct connection_pool, curl_timer)->curl_task);
}

static int set_curl_timer(CURLM *multi, long delay_ms, void *context)
{
    (void)multi;
    struct connection_pool *pool = context;
    timer_stop(&pool->curl_timer);
    if (delay_ms == 0)
        task_wake(&pool->curl_task);
    else if (delay_ms > 0)
        timer_start(&pool->curl_timer, (uint64_t)delay_ms);
    return 0;
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *sockets, void *socket_data)
{
    (void)easy, (void)socket_data;
    socket_watch(sockets, fd, what == CURL_POLL_IN || what == CURL_POLL_INOUT,
                 what == CURL_POLL_OUT || what == CURL_POLL_INOUT);
    return 0;
}

static struct connection_pool *pool_new(struct connection_pools *pools, const char *proxy)
{
    struct connection_pool *pool = NEW(struct connection_pool);
    pool->pools = pools;
    pool->proxy = memory_copy_string(proxy);
    pool->sockets = (struct socket_watcher){ .runtime = pools->runtime, .ready = on_socket_ready };
    timer_init(&pool->curl_timer, pools->runtime, on_curl_timer);
    task_init(&pool->curl_task, pools->runtime, run_curl);
    uv_timer_init(loop_handle(pools->runtime), &pool->idle);
    uv_unref((uv_handle_t *)&pool->idle);
    table_add(&pools->by_proxy, &pool->entry, view_of_string(pool->proxy));

    CURLM *multi = pool->multi = memory_require(libcurl.multi_init());
    libcurl.multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    libcurl.multi_setopt(multi, CURLMOPT_SOCKETDATA, &pool->sockets);
    libcurl.multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_curl_timer);
    libcurl.multi_setopt(multi, CURLMOPT_TIMERDATA, pool);
    libcurl.multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)MAX_KEPT_CONNECTIONS);
    return pool;
}

static void free_pool(uv_handle_t *idle)
{
    free(CONTAINER_OF(idle, struct connection_pool, idle));
}

static void close_pool(uv_timer_t *idle)
{
    struct connection_pool *pool = CONTAINER_OF(idle, struct connection_pool, idle);
    libcurl.multi_cleanup(pool->multi);
    socket_watcher_fini(&pool->sockets);
    timer_stop(&pool->curl_timer);
    task_cancel(&pool->curl_task);
    table_remove(&pool->pools->by_proxy, &pool->entry);
    free(pool->proxy);
    uv_close((uv_handle_t *)idle, free_pool);
}

CURLMcode pooled_transfer_add(struct connection_pools *pools, const char *proxy_or_null,
                              struct pooled_transfer *transfer, CURL *easy)
{
    const char *proxy = proxy_or_null != NULL ? proxy_or_null : "";
    struct connection_pool *pool =
        TABLE_FIND(&pools->by_proxy, view_of_string(proxy), struct connection_pool, entry);
    if (pool == NULL)
        pool = pool_new(pools, proxy);
    uv_timer_stop(&pool->idle);
    transfer->easy = easy;
    list_append(&pool->transfers, &transfer->link);
    libcurl.easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    return libcurl.multi_add_handle(pool->multi, easy);
}

void pooled_transfer_remove(struct pooled_transfer *transfer)
{
    struct connection_pool *pool = OWNER_OF(transfer->link.list, struct connection_pool, transfers);
    if (pool == NULL)
        return;
    libcurl.multi_remove_handle(pool->multi, transfer->easy);
    list_remove(&transfer->link);
    if (pool->transfers.count == 0)
        uv_timer_start(&pool->idle, close_pool, IDLE_MS, 0);
}

void connection_pools_fini(struct connection_pools *pools)
{
    TABLE_EACH (struct connection_pool, pool, &pools->by_proxy, entry)
        close_pool(&pool->idle);
}
