#include "exchange/routing/dht/announcement.h"

#include "exchange/routing/dht/lookup.h"
#include "runtime/async/owned_job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    LANES = 8,           // regions in progress at once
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
    struct lane *lane;
    struct lookup_peer peer;
    struct dht_call *call;
    bool has_failed;
};

// Works through one stretch of the sorted keys.
struct lane {
    struct announcement *announcement;
    struct task task;
    size_t next, end;
    struct lookup *lookup;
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
    struct lane lanes[LANES];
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
    for (struct lane *lane = announcement->lanes; lane < announcement->lanes + LANES; lane++) {
        task_cancel(&lane->task);
        lookup_cancel(lane->lookup);
        for (size_t i = 0; i < lane->recipient_count; i++) {
            if (lane->recipients[i].call != NULL)
                announcement->dht->transport->cancel(lane->recipients[i].call);
        }
    }
    buffer_fini(&announcement->key_bytes);
    buffer_fini(&announcement->own_record);
    free(announcement->keys);
    free(announcement);
}

static void on_region_found(void *context, const struct lookup_result *result)
{
    struct lane *lane = context;
    lane->lookup = NULL;
    lane->recipient_count = MIN(result->count, (size_t)REGION_MAX_PEERS);
    for (size_t i = 0; i < lane->recipient_count; i++)
        lane->recipients[i] = (struct recipient){ .lane = lane, .peer = result->peers[i] };
    lane->region_bits = result->explored_bits;
    if (result->count == 0) {
        lane->announcement->failed += lane->end - lane->next;
        lane->next = lane->end;
    }
    task_wake(&lane->task);
}

static void on_delivered(void *context, const struct dht_response *response)
{
    struct recipient *recipient = context;
    struct lane *lane = recipient->lane;
    recipient->call = NULL;
    recipient->has_failed = response->error != NULL;
    lane->was_delivered |= response->error == NULL;
    if (--lane->calls == 0)
        task_wake(&lane->task);
}

static bool next_key_is_in_region(const struct lane *lane)
{
    return lane->next < lane->end && lane->recipient_count > 0 &&
           dht_shared_bits(&lane->centre, &lane->announcement->keys[lane->next].point) >=
               lane->region_bits;
}

// Adds the next key's message for each of its closest recipients.
static void address_next_key(struct lane *lane, struct view message, struct buffer *outboxes)
{
    struct closest closest = {
        .target = lane->announcement->keys[lane->next].point,
        .capacity = DHT_BUCKET_SIZE,
    };
    for (size_t i = 0; i < lane->recipient_count; i++) {
        if (!lane->recipients[i].has_failed)
            closest_offer(&closest, &lane->recipients[i].peer.point, &lane->recipients[i]);
    }
    for (size_t i = 0; i < closest.count; i++) {
        const struct recipient *recipient = closest.items[i].item;
        buffer_append(&outboxes[recipient - lane->recipients], message);
    }
}

static void send_keys(struct lane *lane)
{
    struct announcement *announcement = lane->announcement;
    struct buffer outboxes[REGION_MAX_PEERS] = { 0 };
    struct buffer encoded = { 0 };
    struct dht_message message = {
        .type = DHT_ADD_PROVIDER,
        .providers = { buffer_view(&announcement->own_record) },
        .provider_count = 1,
    };
    for (; lane->keys_sent < KEYS_PER_CALL && next_key_is_in_region(lane); lane->next++) {
        message.key = key_at(announcement, lane->next);
        encoded.length = 0;
        dht_message_encode(&message, &encoded);
        address_next_key(lane, buffer_view(&encoded), outboxes);
        lane->keys_sent++;
    }
    buffer_fini(&encoded);

    struct dht_transport *transport = announcement->dht->transport;
    for (size_t i = 0; i < lane->recipient_count; i++) {
        if (outboxes[i].length == 0)
            continue;
        struct recipient *recipient = &lane->recipients[i];
        struct blob *messages = blob_adopt(outboxes[i].data, outboxes[i].length, free);
        recipient->call = transport->call(transport, &recipient->peer.contact, messages, false,
                                          on_delivered, recipient);
        blob_release(messages);
        lane->calls++;
    }
    if (lane->calls == 0)
        task_wake(&lane->task);
}

static void lane_step(struct task *task)
{
    static const struct lookup_events events = { .ended = on_region_found };
    struct lane *lane = CONTAINER_OF(task, struct lane, task);
    struct announcement *announcement = lane->announcement;
    if (lane->was_delivered)
        announcement->announced += lane->keys_sent;
    else
        announcement->failed += lane->keys_sent;
    lane->keys_sent = 0;
    lane->was_delivered = false;

    if (next_key_is_in_region(lane)) {
        send_keys(lane);
    } else if (lane->next < lane->end) {
        lane->centre = announcement->keys[lane->next].point;
        lane->lookup = lookup_start(announcement->dht, DHT_FIND_NODE,
                                    key_at(announcement, lane->next), &events, lane);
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
        for (size_t i = 0; i < LANES; i++)
            task_wake(&announcement->lanes[i].task);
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
    for (size_t i = 0; i < LANES; i++) {
        struct lane *lane = &announcement->lanes[i];
        lane->announcement = announcement;
        lane->next = batch->count * i / LANES;
        lane->end = batch->count * (i + 1) / LANES;
        task_init(&lane->task, dht->runtime, lane_step);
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
