#include "cli/files/leaf_cache.h"

#include "cli/files/leaf_spill.h"
#include "runtime/base/file.h"
#include "runtime/base/memory.h"
#include "runtime/base/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

// Beyond this the least recently used leaves are forgotten. A written one takes about 400 bytes.
enum { LEAF_CACHE_BYTES = 24 << 20 };

struct leaf {
    struct table_entry by_cid;
    struct cid cid;
    size_t cost;
    struct block *block; // NULL once written

    uint64_t offset;
    size_t head_length, data_length, tail_length;
    uint8_t rest[]; // what the block has before and after the data, then the file's path
};

struct leaf_request {
    struct link link;
    struct want want;
};

// One want of the inner source, which answers all the requests for that CID.
struct merged_want {
    struct table_entry by_cid;
    struct cid cid;
    struct list requests;
    size_t window_bytes; // that a prefetch has taken from the reader
};

struct leaf_cache {
    struct block_source source;
    struct block_source *inner;
    struct table leaves; // least recently used first
    size_t cost;
    struct leaf_spill *spill; // or NULL
    struct table merged_wants;
    struct list repeats;  // requests to answer from `leaves`
    struct list answered; // requests that get `answer`
    struct delivery answer;
    struct error failure;
    struct safe_path *top;
    struct buffer scratch;
};

static struct leaf *find_leaf(const struct leaf_cache *cache, const struct cid *cid)
{
    return TABLE_FIND(&cache->leaves, cid_bytes(cid), struct leaf, by_cid);
}

static void forget(struct leaf_cache *cache, struct leaf *leaf)
{
    table_remove(&cache->leaves, &leaf->by_cid);
    cache->cost -= leaf->cost;
    block_release(leaf->block);
    free(leaf);
}

static struct leaf *remember(struct leaf_cache *cache, const struct cid *cid, struct view rest,
                             size_t held_bytes)
{
    struct leaf *leaf = memory_zeroed(1, sizeof *leaf + rest.length + 1);
    leaf->cid = *cid;
    leaf->cost = sizeof *leaf + rest.length + held_bytes;
    memcpy(leaf->rest, rest.data, rest.length);
    while (cache->cost + leaf->cost > LEAF_CACHE_BYTES) {
        struct leaf *oldest = TABLE_FIRST(&cache->leaves, struct leaf, by_cid);
        if (oldest->block != NULL)
            leaf_spill_add(cache->spill, oldest->block);
        forget(cache, oldest);
    }
    cache->cost += leaf->cost;
    table_add(&cache->leaves, &leaf->by_cid, cid_bytes(&leaf->cid));
    return leaf;
}

void leaf_cache_note_written(struct leaf_cache *cache, const struct block *block, struct view data,
                             struct safe_path *directory, const char *name, uint64_t offset)
{
    struct leaf *leaf = cache != NULL ? find_leaf(cache, &block->cid) : NULL;
    if (leaf == NULL || leaf->block == NULL)
        return;
    const size_t head_length = (size_t)(data.data - block->data.data);
    const size_t tail_length = block->data.length - head_length - data.length;
    struct buffer *rest = &cache->scratch;
    rest->length = 0;
    buffer_append(rest, view_of(block->data.data, head_length));
    buffer_append(rest, view_of(data.data + data.length, tail_length));
    for (cache->top = directory; cache->top->parent != NULL;)
        cache->top = cache->top->parent;
    safe_path_append_path(cache->top, directory, name, rest);

    forget(cache, leaf);
    leaf = remember(cache, &block->cid, buffer_view(rest), 0);
    leaf->offset = offset;
    leaf->head_length = head_length;
    leaf->data_length = data.length;
    leaf->tail_length = tail_length;
}

// The file has its partial name or its final one, and may have changed since.
static bool read_data(struct safe_path *directory, const char *path, const struct leaf *leaf,
                      uint8_t *data)
{
    const char *slash = strchr(path, '/');
    if (slash != NULL) {
        char *name = memory_printf("%.*s", (int)(slash - path), path);
        struct safe_path *inner = safe_path_new(directory, name, OPEN_DIRECTORY);
        const bool found = read_data(inner, slash + 1, leaf, data);
        safe_path_free(inner);
        free(name);
        return found;
    }
    struct safe_path *file = safe_path_new(directory, partial_name_of(path).text, O_RDONLY);
    if (safe_path_fd(file) < 0) {
        safe_path_free(file);
        file = safe_path_new(directory, path, O_RDONLY);
    }
    size_t length = 0;
    const bool found =
        file_read_at(safe_path_fd(file), data, leaf->data_length, leaf->offset, &length);
    safe_path_free(file);
    return found && length == leaf->data_length;
}

static struct block *read_back(struct leaf_cache *cache, const struct leaf *leaf)
{
    const size_t length = leaf->head_length + leaf->data_length + leaf->tail_length;
    const uint8_t *tail = leaf->rest + leaf->head_length;
    cache->scratch.length = 0;
    uint8_t *bytes = buffer_reserve(&cache->scratch, length);
    memcpy(bytes, leaf->rest, leaf->head_length);
    memcpy(bytes + length - leaf->tail_length, tail, leaf->tail_length);
    return read_data(cache->top, (const char *)tail + leaf->tail_length, leaf,
                     bytes + leaf->head_length) &&
                   cid_matches(&leaf->cid, view_of(bytes, length))
               ? block_new(&leaf->cid, view_of(bytes, length), NULL)
               : NULL;
}

// The caller's reference, or NULL.
static struct block *cached_block(struct leaf_cache *cache, const struct cid *cid)
{
    // A run of one leaf, such as zeroes, is read back once.
    if (cache->answer.block != NULL && cid_equal(&cache->answer.block->cid, cid))
        return block_retain(cache->answer.block);
    struct leaf *leaf = find_leaf(cache, cid);
    if (leaf == NULL)
        return leaf_spill_read(cache->spill, cid);
    struct block *block = leaf->block != NULL ? block_retain(leaf->block) : read_back(cache, leaf);
    if (block == NULL) {
        forget(cache, leaf);
        return NULL;
    }
    table_remove(&cache->leaves, &leaf->by_cid);
    table_add(&cache->leaves, &leaf->by_cid, cid_bytes(&leaf->cid));
    return block;
}

static struct merged_want *merge_want(struct leaf_cache *cache, struct want want)
{
    struct merged_want *merged =
        TABLE_FIND(&cache->merged_wants, cid_bytes(&want.cid), struct merged_want, by_cid);
    if (merged == NULL) {
        merged = NEW(struct merged_want);
        merged->cid = want.cid;
        table_add(&cache->merged_wants, &merged->by_cid, cid_bytes(&merged->cid));
        want.tag = (uintptr_t)merged;
        want.links_only = false;
        cache->inner->want(cache->inner, &want);
    }
    return merged;
}

static void ask_inner(struct leaf_cache *cache, struct leaf_request *request)
{
    list_append(&merge_want(cache, request->want)->requests, &request->link);
}

static bool holds(const struct leaf_cache *cache, const struct cid *cid)
{
    return find_leaf(cache, cid) != NULL || leaf_spill_has(cache->spill, cid);
}

void leaf_cache_prefetch(struct leaf_cache *cache, const struct cid *cid, uint32_t size_hint)
{
    const size_t cost = MAX(size_hint, SOURCE_WINDOW_BYTES / SOURCE_MAX_WANTS);
    if (holds(cache, cid) || cache->source.window_bytes < SOURCE_WINDOW_BYTES / 2 + cost)
        return;
    merge_want(cache, (struct want){ .cid = *cid, .size_hint = size_hint })->window_bytes += cost;
    cache->source.window_bytes -= cost;
}

static void want_block(struct block_source *source, const struct want *want)
{
    struct leaf_cache *cache = CONTAINER_OF(source, struct leaf_cache, source);
    struct leaf_request *request = NEW(struct leaf_request);
    request->want = *want;
    if (holds(cache, &want->cid))
        list_append(&cache->repeats, &request->link);
    else
        ask_inner(cache, request);
}

static void end_merged_want(struct leaf_cache *cache, struct merged_want *merged)
{
    while (merged->requests.head != NULL)
        list_append(&cache->answered, merged->requests.head);
    cache->source.window_bytes += merged->window_bytes;
    table_remove(&cache->merged_wants, &merged->by_cid);
    free(merged);
}

static bool find_next_answer(struct leaf_cache *cache)
{
    while (cache->repeats.head != NULL) {
        struct leaf_request *request = LIST_FIRST_OF(&cache->repeats, struct leaf_request, link);
        struct block *block = cached_block(cache, &request->want.cid);
        if (block != NULL) {
            block_release(cache->answer.block);
            cache->answer =
                (struct delivery){ .size = (uint32_t)block->data.length, .block = block };
            list_append(&cache->answered, &request->link);
            return true;
        }
        ask_inner(cache, request);
    }

    struct delivery delivery;
    if (!cache->inner->take(cache->inner, &delivery))
        return false;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the tag is ours
    end_merged_want(cache, (struct merged_want *)(uintptr_t)delivery.tag);
    block_release(cache->answer.block);
    cache->answer = delivery;
    struct block *block = delivery.block;
    if (block == NULL) {
        cache->failure = *delivery.error;
        cache->answer.error = &cache->failure;
    } else if (block_is_leaf(&block->cid, block_is_dag_pb_leaf(block->data))) {
        remember(cache, &block->cid, view_of("", 0), sizeof *block + block->data.length)->block =
            block_retain(block);
    }
    return true;
}

static bool take_delivery(struct block_source *source, struct delivery *delivery)
{
    struct leaf_cache *cache = CONTAINER_OF(source, struct leaf_cache, source);
    while (cache->answered.head == NULL)
        if (!find_next_answer(cache))
            return false;
    struct leaf_request *request = LIST_POP(&cache->answered, struct leaf_request, link);
    *delivery = cache->answer;
    delivery->tag = request->want.tag;
    if (delivery->block != NULL)
        block_retain(delivery->block);
    free(request);
    return true;
}

static void drop_requests(struct leaf_cache *cache)
{
    TABLE_EACH (struct merged_want, merged, &cache->merged_wants, by_cid)
        end_merged_want(cache, merged);
    struct list *const lists[] = { &cache->repeats, &cache->answered };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (struct leaf_request *request;
             (request = LIST_POP(lists[i], struct leaf_request, link)) != NULL;)
            free(request);
}

static void cancel_requests(struct block_source *source)
{
    struct leaf_cache *cache = CONTAINER_OF(source, struct leaf_cache, source);
    drop_requests(cache);
    cache->inner->cancel(cache->inner);
}

static bool wait_for_inner(struct block_source *source, struct error *error)
{
    struct block_source *inner = CONTAINER_OF(source, struct leaf_cache, source)->inner;
    return inner->wait(inner, error);
}

struct leaf_cache *leaf_cache_new(struct block_source *inner)
{
    struct leaf_cache *cache = NEW(struct leaf_cache);
    cache->source = (struct block_source){ want_block, take_delivery, cancel_requests,
                                           wait_for_inner, SOURCE_WINDOW_BYTES };
    cache->inner = inner;
    return cache;
}

void leaf_cache_free(struct leaf_cache *cache)
{
    if (cache == NULL)
        return;
    if (table_count(&cache->merged_wants) > 0)
        cache->inner->cancel(cache->inner);
    drop_requests(cache);
    block_release(cache->answer.block);
    TABLE_EACH (struct leaf, leaf, &cache->leaves, by_cid)
        forget(cache, leaf);
    leaf_spill_free(cache->spill);
    buffer_fini(&cache->scratch);
    free(cache);
}

struct block_source *leaf_cache_source(struct leaf_cache *cache)
{
    return &cache->source;
}

void leaf_cache_spill_to(struct leaf_cache *cache, const char *directory)
{
    if (cache != NULL)
        cache->spill = leaf_spill_new(directory);
}
