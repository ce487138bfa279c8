#include "exchange/bitswap/pieces.h"

#include "exchange/bitswap/client.h"
#include "exchange/bitswap/traffic.h"
#include "exchange/bitswap/unpacker.h"
#include "exchange/delta/rebuild.h"
#include "exchange/delta/reuse.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    ANSWER_TIMEOUT_MS = 4000,
    LARGE_BYTES = 32 << 10, // an outline adds under a hundredth to such a block
    RECENT_BLOCKS = 16,
    SLACK_BYTES = 256 << 10, // useless outlines end two round trips before the others do
};

struct piece_want {
    struct old_read read; // its job is also the one that needs no read
    struct table_entry by_cid, by_tag;
    uint64_t tag;
    int32_t priority;
    size_t max_bytes, unpaced_bytes, wire_bytes;
    uint64_t moved_ms;
    bool is_working;
    struct rebuild rebuild;
};

static struct reuse_offer offer_for(const struct bitswap_peer *peer, const struct cid *cid)
{
    return reuse_find_offer(&peer->engine->offers, cid, &peer->source);
}

static void want_free(struct piece_want *want)
{
    rebuild_fini(&want->rebuild);
    free(want);
}

static void end_want(struct bitswap_peer *peer, struct piece_want *want)
{
    table_remove(&peer->pieces.by_cid, &want->by_cid);
    table_remove(&peer->pieces.by_tag, &want->by_tag);
    peer->source.limits.unpaced_bytes -= want->unpaced_bytes;
    want->read.job.owner = NULL;
    list_remove(&want->read.job.link);
    if (!want->is_working)
        want_free(want);
}

static void send_query(struct bitswap_peer *peer, struct piece_want *want)
{
    struct buffer query = { 0 };
    buffer_append_varint(&query, want->tag);
    rebuild_query(&want->rebuild, &query);
    client_want_block(peer, &want->rebuild.cid, want->priority, buffer_view(&query));
    buffer_fini(&query);
}

static void note_cost(struct pieces *pieces, size_t block_bytes, size_t wire_bytes)
{
    pieces->recent_block_bytes += block_bytes - pieces->recent_block_bytes / RECENT_BLOCKS;
    pieces->recent_wire_bytes += wire_bytes - pieces->recent_wire_bytes / RECENT_BLOCKS;
}

static void go_on(struct bitswap_peer *peer, struct piece_want *want)
{
    const struct rebuild *rebuild = &want->rebuild;
    const struct reuse_offer offer = offer_for(peer, &rebuild->cid);
    want->moved_ms = runtime_now_ms(peer->engine->runtime);
    if (rebuild->state == REBUILD_ASKING && offer.want != NULL) {
        send_query(peer, want);
        return;
    }
    if (rebuild->state == REBUILD_DONE) {
        const size_t size = rebuild->block->data.length;
        peer->source.saved_bytes += size - MIN(size, want->wire_bytes);
        note_cost(&peer->pieces, size, want->wire_bytes);
        const bool is_useful = source_report_block(&peer->source, rebuild->block);
        traffic_note_received(peer, want->wire_bytes, is_useful);
        if (is_useful && offer.want != NULL)
            reuse_note_rebuilt(offer.want, rebuild->reused_bytes);
    } else {
        if (rebuild->state == REBUILD_FALSE && offer.want != NULL)
            reuse_note_false(offer.want);
        note_cost(&peer->pieces, rebuild->body_bytes, rebuild->body_bytes);
        client_want_block(peer, &rebuild->cid, want->priority, view_of(NULL, 0));
    }
    end_want(peer, want);
}

static void work(struct pool_job *pool)
{
    rebuild_work(&CONTAINER_OF(pool, struct piece_want, read.job.pool)->rebuild);
}

static void end_work(struct pool_job *pool)
{
    struct piece_want *want = CONTAINER_OF(pool, struct piece_want, read.job.pool);
    struct bitswap_peer *peer = owned_job_end(&want->read.job);
    want->is_working = false;
    if (peer != NULL)
        go_on(peer, want);
    else
        want_free(want);
}

static struct piece_want *find(const struct bitswap_peer *peer, const struct cid *cid)
{
    return TABLE_FIND(&peer->pieces.by_cid, cid_bytes(cid), struct piece_want, by_cid);
}

void pieces_forget(struct bitswap_peer *peer, const struct cid *cid)
{
    struct piece_want *want = find(peer, cid);
    if (want != NULL)
        end_want(peer, want);
}

bool pieces_ask(struct bitswap_peer *peer, const struct cid *cid, int32_t priority)
{
    const struct reuse_offer offer =
        peer->speaks_delta ? offer_for(peer, cid) : (struct reuse_offer){ 0 };
    const bool is_far = !peer->is_unidentified && unpacker_finds_link_slow(peer);
    if (offer.want == NULL || (offer.is_unlikely && !(is_far && offer.max_bytes >= LARGE_BYTES)))
        return false;
    struct piece_want *want = NEW(struct piece_want);
    want->read.job = (struct owned_job){ .pool = { work, end_work }, .owner = peer };
    want->rebuild.cid = *cid;
    want->tag = peer->pieces.tags++;
    want->priority = priority;
    want->max_bytes = offer.max_bytes;
    table_add(&peer->pieces.by_cid, &want->by_cid, cid_bytes(&want->rebuild.cid));
    table_add(&peer->pieces.by_tag, &want->by_tag, view_of(&want->tag, sizeof want->tag));
    want->unpaced_bytes = offer.is_unlikely ? 0 : offer.max_bytes;
    peer->source.limits.unpaced_bytes += want->unpaced_bytes;
    if (is_far)
        reuse_note_far_source(offer.want);
    go_on(peer, want);
    return true;
}

bool pieces_are_moving(const struct bitswap_peer *peer, const struct cid *cid)
{
    const struct piece_want *want = find(peer, cid);
    return want != NULL &&
           runtime_now_ms(peer->engine->runtime) - want->moved_ms < ANSWER_TIMEOUT_MS;
}

bool pieces_save_most_of(const struct bitswap_peer *peer, const struct cid *cid)
{
    if (!peer->speaks_delta || peer->is_unidentified ||
        2 * peer->pieces.recent_wire_bytes > peer->pieces.recent_block_bytes + SLACK_BYTES)
        return false;
    if (find(peer, cid) != NULL)
        return pieces_are_moving(peer, cid);
    const struct reuse_offer offer = offer_for(peer, cid);
    return offer.want != NULL && !offer.is_unlikely;
}

void pieces_take_answer(struct bitswap_peer *peer, struct view answer)
{
    const size_t wire_bytes = answer.length;
    uint64_t tag = 0;
    struct piece_want *want =
        view_take_varint(&answer, &tag)
            ? TABLE_FIND(&peer->pieces.by_tag, view_of(&tag, sizeof tag), struct piece_want, by_tag)
            : NULL;
    if (want == NULL || want->is_working)
        return;
    struct rebuild *rebuild = &want->rebuild;
    const struct reuse_offer offer = offer_for(peer, &rebuild->cid);
    const bool is_outline = rebuild->asked == QUERY_OUTLINE;
    want->wire_bytes += wire_bytes;
    want->moved_ms = runtime_now_ms(peer->engine->runtime);
    rebuild_take_answer(rebuild, answer, want->max_bytes);
    if (rebuild->state == REBUILD_ASKING && offer.want != NULL && is_outline)
        reuse_note_outline(offer.want,
                           rebuild_locate(rebuild, offer.index, offer.expected, &want->read));
    want->is_working = rebuild->state == REBUILD_ASKING && offer.want != NULL;
    if (!want->is_working)
        go_on(peer, want);
    else if (is_outline)
        old_data_read(offer.index->old, &want->read, &peer->pieces.jobs);
    else
        owned_job_start(&want->read.job, peer->engine->runtime, &peer->pieces.jobs);
}

void pieces_clear(struct bitswap_peer *peer)
{
    TABLE_EACH (struct piece_want, want, &peer->pieces.by_cid, by_cid)
        end_want(peer, want);
}
