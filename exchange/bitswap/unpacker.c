#include "exchange/bitswap/unpacker.h"

#include "exchange/bitswap/client.h"
#include "exchange/delta/compression.h"
#include "runtime/async/owned_job.h"

#include <stdlib.h>
#include <sys/param.h>

// The link is timed over stretches. A fast one earns bytes that may come uncompressed, and a slow
// one spends them, so that neither a pause nor a burst changes our mind.
enum {
    STRETCH_BYTES = 512 << 10,
    FAST_BYTES_PER_US = 64,
    NEAR_FAST_BYTES_PER_US = 24, // there it is more likely the processors that hold it back
    NEAR_ROUND_TRIP_US = 3000,   // such a link may well be fast, so it is tried first
    NEAR_PLAIN_BYTES = 768 << 10,
    MAX_PLAIN_BYTES = 16 << 20,
    MAX_UNPACKING_BYTES = 40 << 20,
};

struct unpack_job {
    struct owned_job job;
    struct view frame;
    struct blob *message, *unpacked;
    size_t bytes, blocks;
};

void unpacker_add_wish(struct bitswap_peer *peer, struct buffer *message)
{
    struct unpacker *unpacker = &peer->unpacker;
    if (!peer->speaks_delta)
        return;
    if (!unpacker->is_near && peer->engine->transport->round_trip_us(peer) < NEAR_ROUND_TRIP_US) {
        unpacker->is_near = true;
        unpacker->plain_bytes += NEAR_PLAIN_BYTES;
    }
    const uint8_t wants = !unpacker->has_failed && unpacker->plain_bytes == 0;
    unpacker->has_asked |= wants;
    if (unpacker->has_asked)
        message_add_extension(message, EXTENSION_COMPRESS, view_of(&wants, 1));
}

bool unpacker_finds_link_slow(const struct bitswap_peer *peer)
{
    return peer->unpacker.has_asked && peer->unpacker.plain_bytes == 0;
}

void unpacker_note_message(struct bitswap_peer *peer)
{
    struct unpacker *unpacker = &peer->unpacker;
    const uint64_t received = peer->client.seen_bytes;
    const uint64_t bytes = received - MIN(received, unpacker->stretch_began_bytes);
    if (bytes < STRETCH_BYTES)
        return;
    const uint64_t now_us = runtime_now_us(peer->engine->runtime);
    const uint64_t fast = unpacker->is_near ? NEAR_FAST_BYTES_PER_US : FAST_BYTES_PER_US;
    if (bytes > (now_us - unpacker->stretch_began_us) * fast)
        unpacker->plain_bytes = MIN(unpacker->plain_bytes + 3 * bytes, MAX_PLAIN_BYTES);
    else
        unpacker->plain_bytes -= MIN(unpacker->plain_bytes, STRETCH_BYTES);
    unpacker->stretch_began_bytes = received;
    unpacker->stretch_began_us = now_us;
}

static void unpack(struct pool_job *pool)
{
    struct unpack_job *job = CONTAINER_OF(pool, struct unpack_job, job.pool);
    job->unpacked = blob_new(job->bytes);
    if (compression_unpack(job->frame, view_of(NULL, 0), job->unpacked->data, job->bytes))
        return;
    blob_release(job->unpacked);
    job->unpacked = NULL;
}

static void take_block(void *context, struct cid_prefix prefix, struct view data)
{
    struct unpack_job *job = context;
    job->blocks++;
    client_take_block(job->job.owner, prefix, data, job->unpacked);
}

static void take_unpacked(struct pool_job *pool)
{
    static const struct message_visitor visitor = { .block = take_block };
    struct unpack_job *job = CONTAINER_OF(pool, struct unpack_job, job.pool);
    struct bitswap_peer *peer = owned_job_end(&job->job);
    if (peer != NULL) {
        peer->unpacker.bytes -= job->bytes;
        const bool is_sound = job->unpacked != NULL &&
                              message_visit(blob_view(job->unpacked), &visitor, job) &&
                              job->blocks > 0;
        peer->unpacker.has_failed |= !is_sound;
        peer->source.saved_bytes += is_sound ? job->bytes - MIN(job->bytes, job->frame.length) : 0;
    }
    blob_release(job->message);
    blob_release(job->unpacked);
    free(job);
}

// What is dropped here is asked for again, as any lost block is.
void unpacker_take(struct bitswap_peer *peer, struct view frame, struct blob *message)
{
    struct unpacker *unpacker = &peer->unpacker;
    const uint64_t bytes = compression_declared_bytes(frame);
    unpacker->has_failed |= bytes > BITSWAP_MAX_MESSAGE_BYTES;
    if (!unpacker->has_asked || unpacker->has_failed || peer->is_banned ||
        !bitswap_peer_is_source(peer) || unpacker->bytes >= MAX_UNPACKING_BYTES)
        return;
    // An empty frame must not keep a large message, nor count for nothing.
    unpacker->has_failed |= bytes <= frame.length;
    if (unpacker->has_failed)
        return;
    struct unpack_job *job = NEW(struct unpack_job);
    job->job = (struct owned_job){ .pool = { unpack, take_unpacked }, .owner = peer };
    job->message = message->length > bytes ? blob_copy(frame) : blob_retain(message);
    job->frame = message->length > bytes ? blob_view(job->message) : frame;
    job->bytes = bytes;
    unpacker->bytes += bytes;
    owned_job_start(&job->job, peer->engine->runtime, &unpacker->jobs);
}

void unpacker_clear(struct bitswap_peer *peer)
{
    owned_jobs_abandon(&peer->unpacker.jobs);
    peer->unpacker = (struct unpacker){ 0 };
}
