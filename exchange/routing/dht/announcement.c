#include "exchange/routing/dht/announcement.h"

#include "exchange/routing/dht/dht_lookup.h"
#include "runtime/async/owned_job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    WORKERS = 8,         // regions in progress at once
    KEYS_PER_CALL = 256, // few enough for a slow peer to store within a call's deadline
    REGION_MAX_PEERS = 2 * DHT_BUCKET_SIZE,
};

struct sorted_key {
    struct dht_point point;
    uint32_t offset; // in the batch
    uint8_t length;
};

struct sorting {
    struct owned_job job;
    struct key_batch batch;
    struct sorted_key *keys;
};

struct recipient {
    struct worker *worker;
    struct dht_lookup_peer peer;
    struct dht_call *call;
    bool has_failed;
};

// Works through one stretch of the sorted keys.
struct worker {
    struct announcement *announcement;
    struct task task;
    size_t next, end;
    struct dht_lookup *lookup;
    struct dht_point centre; // the region is the keys that share `region_bits` with it
    unsigned region_bits;
    struct recipient recipients[REGION_MAX_PEERS];
    size_t recipient_count;
    size_t keys_sent, calls;
    bool was_delivered;
};

struct announcement {
    struct dht *dht;
    size_t key_count;
    struct buffer own_record;
    struct list sortings;
    struct buffer key_bytes; // these two are empty until the sorting has ended
    struct sorted_key *keys;
    struct worker workers[WORKERS];
    size_t announced, failed;
    announcement_callback *done;
    void *context;
};

void key_batch_add(struct key_batch *batch, struct view key)
{
    if (key.length > DHT_MAX_KEY_BYTES)
        return;
    buffer_append_prefixed(&batch->keys, key);
    batch->count++;
}

static struct view key_at(const struct announcement *announcement, size_t index)
{
    const struct sorted_key *key = &announcement->keys[index];
    return view_of(announcement->key_bytes.data + key->offset, key->length);
}

size_t announcement_keys_left(const struct announcement *announcement)
{
    if (announcement == NULL)
        return 0;
    return announcement->key_count - announcement->announced - announcement->failed;
}

void announcement_cancel(struct announcement *announcement)
{
    if (announcement == NULL)
        return;
    owned_jobs_abandon(&announcement->sortings);
    for (struct worker *worker = announcement->workers; worker < announcement->workers + WORKERS;
         worker++) {
        task_cancel(&worker->task);
        dht_lookup_cancel(worker->lookup);
        for (size_t i = 0; i < worker->recipient_count; i++) {
            if (worker->recipients[i].call != NULL)
                announcement->dht->transport->cancel(worker->recipients[i].call);
        }
    }
    buffer_fini(&announcement->key_bytes);
    buffer_fini(&announcement->own_record);
    free(announcement->keys);
    free(announcement);
}

static void on_region_found(void *context, const struct dht_lookup_result *result)
{
    struct worker *worker = context;
    worker->lookup = NULL;
    worker->recipient_count = MIN(result->count, (size_t)REGION_MAX_PEERS);
    for (size_t i = 0; i < worker->recipient_count; i++)
        worker->recipients[i] = (struct recipient){ .worker = worker, .peer = result->peers[i] };
    worker->region_bits = result->explored_bits;
    if (result->count == 0) {
        worker->announcement->failed += worker->end - worker->next;
        worker->next = worker->end;
    }
    task_wake(&worker->task);
}

static void on_delivered(void *context, const struct dht_response *response)
{
    struct recipient *recipient = context;
    struct worker *worker = recipient->worker;
    recipient->call = NULL;
    recipient->has_failed = response->error != NULL;
    worker->was_delivered |= response->error == NULL;
    if (--worker->calls == 0)
        task_wake(&worker->task);
}

static bool next_key_is_in_region(const struct worker *worker)
{
    return worker->next < worker->end && worker->recipient_count > 0 &&
           dht_shared_bits(&worker->centre, &worker->announcement->keys[worker->next].point) >=
               worker->region_bits;
}

// Adds the next key's message for each of its closest recipients.
static void address_next_key(struct worker *worker, struct view message, struct buffer *outboxes)
{
    struct closest closest = {
        .target = worker->announcement->keys[worker->next].point,
        .capacity = DHT_BUCKET_SIZE,
    };
    for (size_t i = 0; i < worker->recipient_count; i++) {
        if (!worker->recipients[i].has_failed)
            closest_offer(&closest, &worker->recipients[i].peer.point, &worker->recipients[i]);
    }
    for (size_t i = 0; i < closest.count; i++) {
        const struct recipient *recipient = closest.items[i].item;
        buffer_append(&outboxes[recipient - worker->recipients], message);
    }
}

static void send_keys(struct worker *worker)
{
    struct announcement *announcement = worker->announcement;
    struct buffer outboxes[REGION_MAX_PEERS] = { 0 };
    struct buffer encoded = { 0 };
    struct dht_message message = {
        .type = DHT_ADD_PROVIDER,
        .providers = { buffer_view(&announcement->own_record) },
        .provider_count = 1,
    };
    for (; worker->keys_sent < KEYS_PER_CALL && next_key_is_in_region(worker); worker->next++) {
        message.key = key_at(announcement, worker->next);
        encoded.length = 0;
        dht_message_encode(&message, &encoded);
        address_next_key(worker, buffer_view(&encoded), outboxes);
        worker->keys_sent++;
    }
    buffer_fini(&encoded);

    struct dht_transport *transport = announcement->dht->transport;
    for (size_t i = 0; i < worker->recipient_count; i++) {
        if (outboxes[i].length == 0)
            continue;
        struct recipient *recipient = &worker->recipients[i];
        struct blob *messages = blob_adopt(outboxes[i].data, outboxes[i].length, free);
        recipient->call = transport->call(transport, &recipient->peer.contact, messages, false,
                                          on_delivered, recipient);
        blob_release(messages);
        worker->calls++;
    }
    if (worker->calls == 0)
        task_wake(&worker->task);
}

static void worker_step(struct task *task)
{
    static const struct dht_lookup_events events = { .ended = on_region_found };
    struct worker *worker = CONTAINER_OF(task, struct worker, task);
    struct announcement *announcement = worker->announcement;
    if (worker->was_delivered)
        announcement->announced += worker->keys_sent;
    else
        announcement->failed += worker->keys_sent;
    worker->keys_sent = 0;
    worker->was_delivered = false;

    if (next_key_is_in_region(worker)) {
        send_keys(worker);
    } else if (worker->next < worker->end) {
        worker->centre = announcement->keys[worker->next].point;
        worker->lookup = dht_lookup_recipients(announcement->dht,
                                               key_at(announcement, worker->next), &events, worker);
    } else if (announcement_keys_left(announcement) == 0) {
        announcement_callback *done = announcement->done;
        void *context = announcement->context;
        const size_t announced = announcement->announced, failed = announcement->failed;
        announcement_cancel(announcement);
        done(context, announced, failed);
    }
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(&((const struct sorted_key *)a)->point, &((const struct sorted_key *)b)->point,
                  sizeof(struct dht_point));
}

static void sort_keys(struct pool_job *job)
{
    struct sorting *sorting = CONTAINER_OF(job, struct sorting, job.pool);
    const struct key_batch *batch = &sorting->batch;
    struct view rest = buffer_view(&batch->keys);
    struct sorted_key *sorted = sorting->keys;
    for (struct view key; view_take_prefixed(&rest, &key);) {
        *sorted++ = (struct sorted_key){
            .point = dht_point_of(key),
            .offset = (uint32_t)(key.data - batch->keys.data),
            .length = (uint8_t)key.length,
        };
    }
    qsort(sorting->keys, batch->count, sizeof *sorted, compare_keys);
}

static void on_sorted(struct pool_job *job)
{
    struct sorting *sorting = CONTAINER_OF(job, struct sorting, job.pool);
    struct announcement *announcement = owned_job_end(&sorting->job);
    if (announcement != NULL) {
        announcement->key_bytes = sorting->batch.keys;
        announcement->keys = sorting->keys;
        for (size_t i = 0; i < WORKERS; i++)
            task_wake(&announcement->workers[i].task);
    } else {
        buffer_fini(&sorting->batch.keys);
        free(sorting->keys);
    }
    free(sorting);
}

struct announcement *announcement_start(struct dht *dht, struct key_batch *batch,
                                        struct view own_record, announcement_callback *done,
                                        void *context)
{
    struct announcement *announcement = NEW(struct announcement);
    announcement->dht = dht;
    announcement->key_count = batch->count;
    announcement->done = done;
    announcement->context = context;
    buffer_append(&announcement->own_record, own_record);
    for (size_t i = 0; i < WORKERS; i++) {
        struct worker *worker = &announcement->workers[i];
        worker->announcement = announcement;
        worker->next = batch->count * i / WORKERS;
        worker->end = batch->count * (i + 1) / WORKERS;
        task_init(&worker->task, dht->runtime, worker_step);
    }
    struct sorting *sorting = NEW(struct sorting);
    *sorting = (struct sorting){
        .job = { .pool = { sort_keys, on_sorted }, .owner = announcement },
        .batch = *batch,
        .keys = memory_zeroed(batch->count + 1, sizeof *sorting->keys),
    };
    *batch = (struct key_batch){ 0 };
    owned_job_start(&sorting->job, dht->runtime, &announcement->sortings);
    return announcement;
}
