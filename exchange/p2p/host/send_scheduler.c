#include "exchange/p2p/host/send_scheduler.h"

#include <sys/param.h>

enum {
    TURN_BYTES = 1 * MIB, // under a millisecond of work, after which I/O is polled
    // Under a limit, shares are small enough for every peer to hear from us often.
    LIMITED_SHARES_PER_SECOND = 64,
    MIN_SHARE_BYTES = 1 * KIB,
};

static size_t share_bytes(const struct rate_limit *limit)
{
    if (limit == NULL || limit->bytes_per_second == 0)
        return TURN_BYTES;
    return MAX(limit->bytes_per_second / LIMITED_SHARES_PER_SECOND, MIN_SHARE_BYTES);
}

static void take_turns(struct task *task)
{
    struct host *host = CONTAINER_OF(task, struct host, send_scheduler_task);
    size_t sent = 0;
    for (size_t left = host->bulk_senders.count;
         left > 0 && host->bulk_senders.count > 0 && sent < TURN_BYTES; left--) {
        struct rate_limit *limit = host->upload_limit;
        const uint64_t now_us = runtime_now_us(host->runtime);
        const uint64_t wait_ms = limit != NULL ? rate_limit_wait_ms(limit, now_us) : 0;
        if (wait_ms > 0) {
            timer_start(&host->send_scheduler_timer, wait_ms);
            return;
        }
        struct connection *connection =
            LIST_POP(&host->bulk_senders, struct connection, in_send_scheduler);
        const size_t share = connection_send(connection, share_bytes(limit));
        if (limit != NULL)
            rate_limit_spend(limit, share, now_us);
        sent += share;
        connection_end_pass(connection);
    }
    if (host->bulk_senders.count > 0)
        task_yield(task);
}

static void on_limit_paid(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct host, send_scheduler_timer)->send_scheduler_task);
}

void send_scheduler_init(struct host *host)
{
    task_init(&host->send_scheduler_task, host->runtime, take_turns);
    timer_init(&host->send_scheduler_timer, host->runtime, on_limit_paid);
}

void send_scheduler_fini(struct host *host)
{
    task_cancel(&host->send_scheduler_task);
    timer_stop(&host->send_scheduler_timer);
}

void send_scheduler_join(struct connection *connection)
{
    struct host *host = connection->host;
    if (connection->in_send_scheduler.list != NULL)
        return;
    list_append(&host->bulk_senders, &connection->in_send_scheduler);
    if (!timer_is_running(&host->send_scheduler_timer))
        task_wake(&host->send_scheduler_task);
}

void send_scheduler_lift_limit(struct host *host)
{
    host->upload_limit = NULL;
    timer_stop(&host->send_scheduler_timer);
    task_wake(&host->send_scheduler_task);
}
