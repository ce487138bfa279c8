#include "daemon/gateway/request_source.h"

#include <string.h>
#include <sys/param.h>

static void set_share(struct feed *feed, size_t bytes)
{
    feed->pool->shared_bytes = feed->pool->shared_bytes - feed->share_bytes + bytes;
    feed->share_bytes = bytes;
    feed->source.window_bytes = FEED_MIN_WINDOW_BYTES + bytes;
    fetcher_source(feed->lookup)->window_bytes = feed->source.window_bytes;
}

// A quarter of what the others leave: requests that move end up with equal shares, and those that
// stall never have it all. A share shrinks no faster than it is taken, since it may be in use.
static void renew_share(struct feed *feed, size_t taken_bytes)
{
    const size_t left = FEED_READ_AHEAD_BYTES - (feed->pool->shared_bytes - feed->share_bytes);
    if (feed->reads_ahead)
        set_share(feed, MAX(left / 4, feed->share_bytes - MIN(feed->share_bytes, taken_bytes)));
}

void feed_read_ahead(struct feed *feed)
{
    feed->reads_ahead = true;
    renew_share(feed, 0);
}

static void want_block(struct block_source *source, const struct want *want)
{
    struct feed *feed = CONTAINER_OF(source, struct feed, source);
    struct block_source *lookup = fetcher_source(feed->lookup);
    if (feed->kept != NULL && cid_equal(&feed->kept->cid, &want->cid))
        buffer_append(&feed->kept_tags, view_of(&want->tag, sizeof want->tag));
    else
        lookup->want(lookup, want);
}

static bool take_delivery(struct block_source *source, struct delivery *delivery)
{
    struct feed *feed = CONTAINER_OF(source, struct feed, source);
    struct block_source *lookup = fetcher_source(feed->lookup);
    struct buffer *tags = &feed->kept_tags;
    if (tags->length > 0) {
        *delivery = (struct delivery){ .size = (uint32_t)feed->kept->data.length,
                                       .block = block_retain(feed->kept) };
        tags->length -= sizeof delivery->tag;
        memcpy(&delivery->tag, tags->data + tags->length, sizeof delivery->tag);
        return true;
    }
    if (!lookup->take(lookup, delivery))
        return false;
    feed->has_failed |= delivery->error != NULL;
    renew_share(feed, delivery->size);
    return true;
}

static void cancel_wants(struct block_source *source)
{
    struct feed *feed = CONTAINER_OF(source, struct feed, source);
    struct block_source *lookup = fetcher_source(feed->lookup);
    lookup->cancel(lookup);
    feed->kept_tags.length = 0;
}

enum walk_step feed_keep(struct feed *feed, const struct cid *cid, struct error *error)
{
    if (fetcher_want_count(feed->lookup) == 0)
        want_block(&feed->source, &(struct want){ .cid = *cid, .urgent = true });
    struct delivery delivery;
    if (!take_delivery(&feed->source, &delivery))
        return WALK_WAITING;
    if (delivery.error != NULL) {
        *error = *delivery.error;
        return WALK_FAILED;
    }
    block_release(feed->kept);
    feed->kept = delivery.block;
    return WALK_DONE;
}

void feed_init(struct feed *feed, struct feed_pool *pool, const struct fetch_scope *scope,
               struct task *reader)
{
    *feed = (struct feed){
        .source = { .want = want_block, .take = take_delivery, .cancel = cancel_wants },
        .pool = pool,
        .lookup = fetcher_open(pool->core, &(struct fetcher_options){ .scope = scope }, reader),
    };
    set_share(feed, 0);
}

void feed_fini(struct feed *feed)
{
    set_share(feed, 0);
    fetcher_close(feed->lookup);
    buffer_fini(&feed->kept_tags);
    block_release(feed->kept);
}
