#include "exchange/bitswap/packer.h"

#include "exchange/bitswap/outbound.h"
#include "exchange/bitswap/server.h"
#include "exchange/bitswap/traffic.h"
#include "exchange/delta/compression.h"
#include "exchange/delta/query.h"
#include "runtime/async/owned_job.h"
#include "runtime/base/parallel_for.h"

#include <stdlib.h>
#include <sys/param.h>

// Compressing takes several times the processor that sending does, so all peers together get
// about a quarter of the machine for it. Past that, blocks leave as they are.
enum { COMPRESSED_BYTES_PER_CORE_SECOND = 64 << 20, COMPRESSION_BURST_MS = 250 };

enum { SMALL_BYTES = 16 << 10 };

struct pack_item {
    struct block *block;
    struct buffer query;
};

struct pack_job {
    struct owned_job job;
    struct link in_order;
    struct pack_item *items;
    size_t count, bytes;
    bool may_compress, is_compression_wanted, is_done;
    struct buffer message;
};

void packers_init(struct engine *engine)
{
    engine->compression_limit.bytes_per_second = COMPRESSED_BYTES_PER_CORE_SECOND * usable_cores();
}

static void pack(struct pool_job *pool)
{
    struct pack_job *job = CONTAINER_OF(pool, struct pack_job, job.pool);
    struct buffer blocks = { 0 };
    struct buffer field = { 0 };
    for (const struct pack_item *item = job->items; item < job->items + job->count; item++) {
        field.length = 0;
        if (item->query.length > 0 &&
            query_answer(item->block, buffer_view(&item->query), job->may_compress, &field)) {
            message_add_extension(&job->message, EXTENSION_ANSWER, buffer_view(&field));
        } else {
            // A refused query has paid nothing towards compressing its block.
            const bool is_paid = item->query.length == 0 || item->block->data.length < SMALL_BYTES;
            struct buffer *out = is_paid ? &blocks : &job->message;
            message_add_block_header(out, item->block, BITSWAP_1_2);
            buffer_append(out, item->block->data);
        }
    }
    field.length = 0;
    if (blocks.length > 0 && job->may_compress && job->is_compression_wanted &&
        compression_pack(buffer_view(&blocks), view_of(NULL, 0), &field))
        message_add_extension(&job->message, EXTENSION_PACKED, buffer_view(&field));
    else
        buffer_append(&job->message, buffer_view(&blocks));
    buffer_fini(&blocks);
    buffer_fini(&field);
}

static void job_free(struct pack_job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        block_release(job->items[i].block);
        buffer_fini(&job->items[i].query);
    }
    free(job->items);
    buffer_fini(&job->message);
    free(job);
}

static void uncount(struct bitswap_peer *peer, struct pack_job *job)
{
    list_remove(&job->in_order);
    peer->packer.bytes -= job->bytes;
    peer->engine->packing_bytes -= job->bytes;
}

static void send_packed(struct pool_job *pool)
{
    struct pack_job *job = CONTAINER_OF(pool, struct pack_job, job.pool);
    struct bitswap_peer *peer = owned_job_end(&job->job);
    job->is_done = true;
    if (peer == NULL) {
        job_free(job);
        return;
    }
    LIST_EACH (struct pack_job, first, &peer->packer.jobs, in_order) {
        if (!first->is_done)
            break;
        uncount(peer, first);
        traffic_note_sent(peer, first->message.length);
        outbound_send(peer, OUTBOUND_BLOCKS, &first->message, NULL);
        job_free(first);
    }
    server_resume(peer);
}

bool packer_take(struct bitswap_peer *peer, struct block *block, struct view query)
{
    struct packer *packer = &peer->packer;
    struct engine *engine = peer->engine;
    if (query.length == 0 && !packer->wants_compression)
        return false;
    const uint64_t now_us = runtime_now_us(engine->runtime);
    const bool may_compress =
        rate_limit_wait_ms(&engine->compression_limit, now_us) < COMPRESSION_BURST_MS;
    if (query.length == 0 && !(may_compress && compression_may_pay(block->data)))
        return false;
    if (may_compress)
        rate_limit_spend(&engine->compression_limit,
                         query.length > 0 ? query_compressed_bytes(query, block->data.length)
                                          : block->data.length,
                         now_us);

    if (packer->open_job == NULL) {
        packer->open_job = NEW(struct pack_job);
        packer->open_job->job = (struct owned_job){ .pool = { pack, send_packed }, .owner = peer };
        packer->open_job->may_compress = may_compress;
        packer->open_job->is_compression_wanted = packer->wants_compression;
    }
    struct pack_job *job = packer->open_job;
    job->items = memory_grow(job->items, job->count, sizeof *job->items);
    job->items[job->count] = (struct pack_item){ .block = block_retain(block) };
    buffer_append(&job->items[job->count++].query, query);
    const size_t bytes = block->data.length + query.length + sizeof *block;
    job->bytes += bytes;
    packer->bytes += bytes;
    engine->packing_bytes += bytes;
    return true;
}

void packer_end_turn(struct bitswap_peer *peer)
{
    struct packer *packer = &peer->packer;
    if (packer->open_job == NULL)
        return;
    list_append(&packer->jobs, &packer->open_job->in_order);
    owned_job_start(&packer->open_job->job, peer->engine->runtime, &packer->running);
    packer->open_job = NULL;
}

void packer_clear(struct bitswap_peer *peer)
{
    owned_jobs_abandon(&peer->packer.running);
    LIST_EACH (struct pack_job, job, &peer->packer.jobs, in_order) {
        uncount(peer, job);
        if (job->is_done)
            job_free(job);
    }
    peer->packer.wants_compression = false;
}
