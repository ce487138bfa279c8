#include "daemon/gateway/request_source.h"

#include <string.h>
#include <sys/param.h>

static void set_share(struct request_source *self, size_t bytes)
{
    self->pool->shared_bytes = self->pool->shared_bytes - self->share_bytes + bytes;
    self->share_bytes = bytes;
    self->source.window_bytes = REQUEST_MIN_WINDOW_BYTES + bytes;
    fetcher_source(self->fetcher)->window_bytes = self->source.window_bytes;
}

// A quarter of what the others leave: requests that move end up with equal shares, and those that
// stall never have it all. A share shrinks no faster than it is taken, since it may be in use.
static void renew_share(struct request_source *self, size_t taken_bytes)
{
    const size_t left = READ_AHEAD_POOL_BYTES - (self->pool->shared_bytes - self->share_bytes);
    if (self->reads_ahead)
        set_share(self, MAX(left / 4, self->share_bytes - MIN(self->share_bytes, taken_bytes)));
}

void request_source_read_ahead(struct request_source *self)
{
    self->reads_ahead = true;
    renew_share(self, 0);
}

static void want_block(struct block_source *source, const struct want *want)
{
    struct request_source *self = CONTAINER_OF(source, struct request_source, source);
    struct block_source *fetcher = fetcher_source(self->fetcher);
    if (self->kept != NULL && cid_equal(&self->kept->cid, &want->cid))
        buffer_append(&self->kept_tags, view_of(&want->tag, sizeof want->tag));
    else
        fetcher->want(fetcher, want);
}

static bool take_delivery(struct block_source *source, struct delivery *delivery)
{
    struct request_source *self = CONTAINER_OF(source, struct request_source, source);
    struct block_source *fetcher = fetcher_source(self->fetcher);
    struct buffer *tags = &self->kept_tags;
    if (tags->length > 0) {
        *delivery = (struct delivery){ .size = (uint32_t)self->kept->data.length,
                                       .block = block_retain(self->kept) };
        tags->length -= sizeof delivery->tag;
        memcpy(&delivery->tag, tags->data + tags->length, sizeof delivery->tag);
        return true;
    }
    if (!fetcher->take(fetcher, delivery))
        return false;
    self->has_failed |= delivery->error != NULL;
    renew_share(self, delivery->size);
    return true;
}

static void cancel_wants(struct block_source *source)
{
    struct request_source *self = CONTAINER_OF(source, struct request_source, source);
    struct block_source *fetcher = fetcher_source(self->fetcher);
    fetcher->cancel(fetcher);
    self->kept_tags.length = 0;
}

enum walk_step request_source_keep(struct request_source *self, const struct cid *cid,
                                   struct error *error)
{
    if (fetcher_want_count(self->fetcher) == 0)
        want_block(&self->source, &(struct want){ .cid = *cid, .urgent = true });
    struct delivery delivery;
    const enum walk_step step = walk_take_single(&self->source, &delivery, error);
    if (step != WALK_ITEM)
        return step;
    block_release(self->kept);
    self->kept = delivery.block;
    return WALK_DONE;
}

void request_source_init(struct request_source *self, struct read_ahead_pool *pool,
                         const struct fetch_scope *scope, bool notes_private_blocks,
                         struct task *reader)
{
    *self = (struct request_source){
        .source = { .want = want_block, .take = take_delivery, .cancel = cancel_wants },
        .pool = pool,
        .fetcher = fetcher_open(pool->core,
                                &(struct fetcher_options){
                                    .scope = scope, .notes_private_blocks = notes_private_blocks },
                                reader),
    };
    set_share(self, 0);
}

void request_source_fini(struct request_source *self)
{
    set_share(self, 0);
    fetcher_close(self->fetcher);
    buffer_fini(&self->kept_tags);
    block_release(self->kept);
}
