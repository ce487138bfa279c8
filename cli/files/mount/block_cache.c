#include "cli/files/mount/block_cache.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uv.h>

enum {
    MAX_KEPT_BYTES = 32 * MIB,
    // The kernel repeats a failed read-ahead page by page, and each would wait out the timeout.
    FAILURE_KEPT_NS = 1000 * 1000 * 1000,
    // The node takes no more. Half is for urgent wants, so that read-ahead cannot shut them out.
    MAX_ASKED = 2 * SOURCE_MAX_WANTS,
    // Of a walk that does not read ahead: enough for the kernel's largest read.
    DEFAULT_WINDOW_BYTES = 4 * MIB,
};

struct shared_block {
    struct table_entry entry;
    struct link link; // in one of the cache's lists, unless it was provided
    struct want want;
    struct list user_wants;
    bool is_prefetched, is_unwanted, is_to_keep;
    struct block *block;
    struct error *error;
    uint64_t failed_ns;
};

// One want of one user.
struct user_want {
    struct link in_user, in_block;
    struct cache_user *user;
    struct shared_block *awaited;
    struct want want;
    struct block *block;
    struct error *error;
};

static size_t kept_size(const struct shared_block *shared)
{
    return sizeof *shared + (shared->block != NULL
                                 ? sizeof *shared->block + shared->block->data.length
                                 : sizeof *shared->error);
}

static void forget(struct block_cache *cache, struct shared_block *shared)
{
    if (shared->link.list == &cache->kept)
        cache->kept_bytes -= kept_size(shared);
    cache->unwanted_count -= shared->is_unwanted;
    list_remove(&shared->link);
    table_remove(&cache->blocks, &shared->entry);
    block_release(shared->block);
    free(shared->error);
    free(shared);
}

static void set_unwanted(struct block_cache *cache, struct shared_block *shared, bool is_unwanted)
{
    cache->unwanted_count = cache->unwanted_count - shared->is_unwanted + is_unwanted;
    shared->is_unwanted = is_unwanted;
}

static struct shared_block *add(struct block_cache *cache, const struct want *want)
{
    struct shared_block *shared = NEW(struct shared_block);
    shared->want = *want;
    shared->want.tag = (uintptr_t)shared;
    shared->want.links_only = false;
    table_add(&cache->blocks, &shared->entry, cid_bytes(&shared->want.cid));
    return shared;
}

static struct shared_block *find_or_queue(struct block_cache *cache, const struct want *want)
{
    struct shared_block *shared =
        TABLE_FIND(&cache->blocks, cid_bytes(&want->cid), struct shared_block, entry);
    if (shared != NULL && shared->error != NULL &&
        uv_hrtime() - shared->failed_ns > FAILURE_KEPT_NS) {
        forget(cache, shared);
        shared = NULL;
    }
    if (shared == NULL) {
        shared = add(cache, want);
        list_append(&cache->queued[want->urgent], &shared->link);
    } else if (shared->link.list == &cache->kept) {
        list_append(&cache->kept, &shared->link);
    } else if (shared->link.list == &cache->queued[false] && want->urgent) {
        shared->want.urgent = true;
        list_append(&cache->queued[true], &shared->link);
    }
    set_unwanted(cache, shared, false);
    return shared;
}

void cache_user_wake(struct cache_user *user)
{
    if (user->in_woken.list == NULL)
        list_append(&user->cache->woken, &user->in_woken);
}

// Only size hints that lie fill a user beyond its window. Such a block is wanted again later.
static void deliver(struct user_want *item, struct block *block, const struct error *error)
{
    struct cache_user *user = item->user;
    list_remove(&item->in_block);
    item->awaited = NULL;
    if (error != NULL) {
        item->error = error_copy(error);
    } else if (user->ready_bytes <= user->widest_window_bytes) {
        item->block = block_retain(block);
        user->ready_bytes += block->data.length;
    } else {
        item->want.size_hint = (uint32_t)block->data.length;
        list_append(&user->dropped, &item->in_user);
        return;
    }
    list_append(&user->ready, &item->in_user);
}

static void ask(struct user_want *item)
{
    struct cache_user *user = item->user;
    struct shared_block *shared = find_or_queue(user->cache, &item->want);
    if (shared->block != NULL || shared->error != NULL) {
        deliver(item, shared->block, shared->error);
        return;
    }
    shared->is_to_keep |= item->want.urgent;
    item->awaited = shared;
    list_append(&shared->user_wants, &item->in_block);
    list_append(&user->waiting, &item->in_user);
}

static void want_block(struct block_source *source, const struct want *want)
{
    struct cache_user *user = CONTAINER_OF(source, struct cache_user, source);
    struct user_want *item = NEW(struct user_want);
    *item = (struct user_want){ .user = user, .want = *want };
    item->want.urgent |= !user->reads_ahead;
    user->widest_window_bytes = MAX(user->widest_window_bytes, source_window(source));
    ask(item);
}

static bool take_delivery(struct block_source *source, struct delivery *delivery)
{
    struct cache_user *user = CONTAINER_OF(source, struct cache_user, source);
    if (user->ready.count == 0 && user->dropped.count > 0)
        ask(LIST_FIRST_OF(&user->dropped, struct user_want, in_user));
    struct user_want *item = LIST_POP(&user->ready, struct user_want, in_user);
    if (item == NULL)
        return false;
    const uint32_t size = item->block != NULL ? (uint32_t)item->block->data.length : 0;
    *delivery = (struct delivery){ item->want.tag, size, item->block, item->error };
    user->ready_bytes -= size;
    user->has_failure |= item->error != NULL;
    free(user->taken_error);
    user->taken_error = item->error;
    free(item);
    return true;
}

static void withdraw(struct block_cache *cache, struct user_want *item)
{
    struct shared_block *shared = item->awaited;
    list_remove(&item->in_block);
    if (shared == NULL || shared->user_wants.count > 0 || shared->is_prefetched)
        return;
    if (shared->link.list == &cache->asked)
        set_unwanted(cache, shared, true);
    else
        forget(cache, shared);
}

static void cancel_wants(struct block_source *source)
{
    struct cache_user *user = CONTAINER_OF(source, struct cache_user, source);
    struct list *const lists[] = { &user->waiting, &user->ready, &user->dropped };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (struct user_want *item;
             (item = LIST_POP(lists[i], struct user_want, in_user)) != NULL;) {
            withdraw(user->cache, item);
            block_release(item->block);
            free(item->error);
            free(item);
        }
    }
    user->ready_bytes = 0;
}

static void keep(struct block_cache *cache, struct shared_block *shared,
                 const struct delivery *delivery)
{
    if (delivery->error != NULL) {
        shared->error = error_copy(delivery->error);
        shared->failed_ns = uv_hrtime();
    } else { // a copy, or it would keep its whole batch alive
        shared->block = block_new(&shared->want.cid, delivery->block->data, NULL);
    }
    set_unwanted(cache, shared, false);
    list_append(&cache->kept, &shared->link);
    cache->kept_bytes += kept_size(shared);
    while (cache->kept_bytes > MAX_KEPT_BYTES)
        forget(cache, LIST_FIRST_OF(&cache->kept, struct shared_block, link));
}

static void receive(struct block_cache *cache, const struct delivery *delivery)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the tag is ours
    struct shared_block *shared = (struct shared_block *)(uintptr_t)delivery->tag;
    LIST_EACH (struct user_want, item, &shared->user_wants, in_block) {
        deliver(item, delivery->block, delivery->error);
        cache_user_wake(item->user);
    }
    if (shared->is_to_keep || delivery->error != NULL)
        keep(cache, shared, delivery);
    else
        forget(cache, shared);
    block_release(delivery->block);
}

static void ask_upstream(struct block_cache *cache, struct list *queue, size_t most_asked)
{
    while (queue->count > 0 && cache->asked.count < most_asked) {
        struct shared_block *shared = LIST_FIRST_OF(queue, struct shared_block, link);
        list_append(&cache->asked, &shared->link);
        cache->upstream->want(cache->upstream, &shared->want);
    }
}

bool block_cache_step(struct block_cache *cache)
{
    for (struct delivery delivery; cache->upstream->take(cache->upstream, &delivery);)
        receive(cache, &delivery);
    for (size_t left = cache->woken.count; left > 0 && cache->woken.count > 0; left--) {
        struct cache_user *user = LIST_POP(&cache->woken, struct cache_user, in_woken);
        user->step(user);
    }
    // Not while others are wanted, since asking for those again would restart their timeouts.
    if (cache->unwanted_count > 0 && cache->unwanted_count == cache->asked.count) {
        cache->upstream->cancel(cache->upstream);
        LIST_EACH (struct shared_block, shared, &cache->asked, link)
            forget(cache, shared);
    }
    ask_upstream(cache, &cache->queued[true], MAX_ASKED);
    ask_upstream(cache, &cache->queued[false], MAX_ASKED / 2);
    return cache->woken.count > 0;
}

void block_cache_prefetch(struct block_cache *cache, const struct cid *cid, uint32_t size_hint)
{
    if (cache->queued[false].count >= SOURCE_MAX_WANTS)
        return;
    struct shared_block *shared =
        find_or_queue(cache, &(struct want){ .cid = *cid, .size_hint = size_hint });
    shared->is_prefetched = shared->is_to_keep = true;
}

void block_cache_provide(struct block_cache *cache, struct block *block)
{
    add(cache, &(struct want){ .cid = block->cid })->block = block;
}

void block_cache_fini(struct block_cache *cache)
{
    cache->upstream->cancel(cache->upstream);
    TABLE_EACH (struct shared_block, shared, &cache->blocks, entry)
        forget(cache, shared);
}

void cache_user_init(struct cache_user *user, struct block_cache *cache,
                     void (*step)(struct cache_user *user))
{
    *user = (struct cache_user){ .source = { .want = want_block,
                                             .take = take_delivery,
                                             .cancel = cancel_wants,
                                             .window_bytes = DEFAULT_WINDOW_BYTES },
                                 .cache = cache,
                                 .step = step };
}

void cache_user_fini(struct cache_user *user)
{
    cancel_wants(&user->source);
    list_remove(&user->in_woken);
    free(user->taken_error);
}
