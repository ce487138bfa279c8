#include "cli/files/leaf_cache.h"

#include "runtime/base/file.h"
#include "runtime/base/table.h"

#include <stdlib.h>
#include <string.h>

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

struct request {
    struct link link;
    struct want want;
};

// One want of the inner source, which answers all the requests for that CID.
struct flight {
    struct table_entry by_cid;
    struct cid cid;
    struct list requests;
};

struct leaf_cache {
    struct block_source source;
    struct block_source *inner;
    struct table leaves; // least recently used first
    size_t cost;
    struct table flights;
    struct list repeats;  // requests to answer from `leaves`
    struct list answered; // requests that get `answer`
    struct delivery answer;
    struct error failure;
    struct place *top;
    struct buffer scratch;
};

static struct leaf *find_leaf(const struct leaf_cache *recall, const struct cid *cid)
{
    return TABLE_FIND(&recall->leaves, cid_bytes(cid), struct leaf, by_cid);
}

static void forget(struct leaf_cache *recall, struct leaf *leaf)
{
    table_remove(&recall->leaves, &leaf->by_cid);
    recall->cost -= leaf->cost;
    block_release(leaf->block);
    free(leaf);
}

static struct leaf *remember(struct leaf_cache *recall, const struct cid *cid, struct view rest,
                             size_t held_bytes)
{
    struct leaf *leaf = memory_zeroed(1, sizeof *leaf + rest.length + 1);
    leaf->cid = *cid;
    leaf->cost = sizeof *leaf + rest.length + held_bytes;
    memcpy(leaf->rest, rest.data, rest.length);
    while (recall->cost + leaf->cost > LEAF_CACHE_BYTES)
        forget(recall, TABLE_FIRST(&recall->leaves, struct leaf, by_cid));
    recall->cost += leaf->cost;
    table_add(&recall->leaves, &leaf->by_cid, cid_bytes(&leaf->cid));
    return leaf;
}

void leaf_cache_note_written(struct leaf_cache *recall, const struct block *block, struct view data,
                             const struct output_file *file, uint64_t offset)
{
    struct leaf *leaf = recall != NULL ? find_leaf(recall, &block->cid) : NULL;
    if (leaf == NULL || leaf->block == NULL)
        return;
    const size_t head_length = (size_t)(data.data - block->data.data);
    const size_t tail_length = block->data.length - head_length - data.length;
    struct buffer *rest = &recall->scratch;
    rest->length = 0;
    buffer_append(rest, view_of(block->data.data, head_length));
    buffer_append(rest, view_of(data.data + data.length, tail_length));
    for (recall->top = file->place; recall->top->parent != NULL;)
        recall->top = recall->top->parent;
    place_append_path(recall->top, file->place->parent, file->name, rest);

    forget(recall, leaf);
    leaf = remember(recall, &block->cid, buffer_view(rest), 0);
    leaf->offset = offset;
    leaf->head_length = head_length;
    leaf->data_length = data.length;
    leaf->tail_length = tail_length;
}

// The file has its partial name or its final one, and may have changed since.
static bool read_data(struct place *directory, const char *path, const struct leaf *leaf,
                      uint8_t *data)
{
    const char *slash = strchr(path, '/');
    if (slash != NULL) {
        char *name = memory_printf("%.*s", (int)(slash - path), path);
        struct place *inner = place_new(directory, name, OPEN_DIRECTORY);
        const bool found = read_data(inner, slash + 1, leaf, data);
        place_free(inner);
        free(name);
        return found;
    }
    struct place *file = place_new(directory, partial_name_of(path).text, O_RDONLY);
    if (place_fd(file) < 0) {
        place_free(file);
        file = place_new(directory, path, O_RDONLY);
    }
    size_t length = 0;
    const bool found = file_read_at(place_fd(file), data, leaf->data_length, leaf->offset, &length);
    place_free(file);
    return found && length == leaf->data_length;
}

static struct block *read_back(struct leaf_cache *recall, const struct leaf *leaf)
{
    const size_t length = leaf->head_length + leaf->data_length + leaf->tail_length;
    const uint8_t *tail = leaf->rest + leaf->head_length;
    recall->scratch.length = 0;
    uint8_t *bytes = buffer_reserve(&recall->scratch, length);
    memcpy(bytes, leaf->rest, leaf->head_length);
    memcpy(bytes + length - leaf->tail_length, tail, leaf->tail_length);
    return read_data(recall->top, (const char *)tail + leaf->tail_length, leaf,
                     bytes + leaf->head_length) &&
                   cid_matches(&leaf->cid, view_of(bytes, length))
               ? block_new(&leaf->cid, view_of(bytes, length), NULL)
               : NULL;
}

// The caller's reference, or NULL.
static struct block *leaf_cache_block(struct leaf_cache *recall, const struct cid *cid)
{
    // A run of one leaf, such as zeroes, is read back once.
    if (recall->answer.block != NULL && cid_equal(&recall->answer.block->cid, cid))
        return block_retain(recall->answer.block);
    struct leaf *leaf = find_leaf(recall, cid);
    if (leaf == NULL)
        return NULL;
    struct block *block = leaf->block != NULL ? block_retain(leaf->block) : read_back(recall, leaf);
    if (block == NULL) {
        forget(recall, leaf);
        return NULL;
    }
    table_remove(&recall->leaves, &leaf->by_cid);
    table_add(&recall->leaves, &leaf->by_cid, cid_bytes(&leaf->cid));
    return block;
}

static void ask_inner(struct leaf_cache *recall, struct request *request)
{
    struct want want = request->want;
    struct flight *flight =
        TABLE_FIND(&recall->flights, cid_bytes(&want.cid), struct flight, by_cid);
    if (flight == NULL) {
        flight = NEW(struct flight);
        flight->cid = want.cid;
        table_add(&recall->flights, &flight->by_cid, cid_bytes(&flight->cid));
        want.tag = (uintptr_t)flight;
        want.links_only = false;
        recall->inner->want(recall->inner, &want);
    }
    list_append(&flight->requests, &request->link);
}

static void want_or_recall(struct block_source *source, const struct want *want)
{
    struct leaf_cache *recall = CONTAINER_OF(source, struct leaf_cache, source);
    struct request *request = NEW(struct request);
    request->want = *want;
    if (find_leaf(recall, &want->cid) != NULL)
        list_append(&recall->repeats, &request->link);
    else
        ask_inner(recall, request);
}

static void end_flight(struct leaf_cache *recall, struct flight *flight)
{
    while (flight->requests.head != NULL)
        list_append(&recall->answered, flight->requests.head);
    table_remove(&recall->flights, &flight->by_cid);
    free(flight);
}

static bool find_next_answer(struct leaf_cache *recall)
{
    while (recall->repeats.head != NULL) {
        struct request *request = LIST_FIRST_OF(&recall->repeats, struct request, link);
        struct block *block = leaf_cache_block(recall, &request->want.cid);
        if (block != NULL) {
            block_release(recall->answer.block);
            recall->answer =
                (struct delivery){ .size = (uint32_t)block->data.length, .block = block };
            list_append(&recall->answered, &request->link);
            return true;
        }
        ask_inner(recall, request);
    }

    struct delivery delivery;
    if (!recall->inner->take(recall->inner, &delivery))
        return false;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the tag is ours
    end_flight(recall, (struct flight *)(uintptr_t)delivery.tag);
    block_release(recall->answer.block);
    recall->answer = delivery;
    struct block *block = delivery.block;
    if (block == NULL) {
        recall->failure = *delivery.error;
        recall->answer.error = &recall->failure;
    } else if (block->cid.codec == CODEC_RAW || block_is_dag_pb_leaf(block->data)) {
        remember(recall, &block->cid, view_of("", 0), sizeof *block + block->data.length)->block =
            block_retain(block);
    }
    return true;
}

static bool take_or_recall(struct block_source *source, struct delivery *delivery)
{
    struct leaf_cache *recall = CONTAINER_OF(source, struct leaf_cache, source);
    if (recall->answered.head == NULL && !find_next_answer(recall))
        return false;
    struct request *request = LIST_POP(&recall->answered, struct request, link);
    *delivery = recall->answer;
    delivery->tag = request->want.tag;
    if (delivery->block != NULL)
        block_retain(delivery->block);
    free(request);
    return true;
}

static void drop_requests(struct leaf_cache *recall)
{
    TABLE_EACH (struct flight, flight, &recall->flights, by_cid)
        end_flight(recall, flight);
    struct list *const lists[] = { &recall->repeats, &recall->answered };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (struct request *request; (request = LIST_POP(lists[i], struct request, link)) != NULL;)
            free(request);
}

static void cancel_requests(struct block_source *source)
{
    struct leaf_cache *recall = CONTAINER_OF(source, struct leaf_cache, source);
    drop_requests(recall);
    recall->inner->cancel(recall->inner);
}

static bool wait_for_inner(struct block_source *source, struct error *error)
{
    struct block_source *inner = CONTAINER_OF(source, struct leaf_cache, source)->inner;
    return inner->wait(inner, error);
}

struct leaf_cache *leaf_cache_new(struct block_source *inner)
{
    struct leaf_cache *recall = NEW(struct leaf_cache);
    recall->source =
        (struct block_source){ want_or_recall, take_or_recall, cancel_requests, wait_for_inner, 0 };
    recall->inner = inner;
    return recall;
}

void leaf_cache_free(struct leaf_cache *recall)
{
    if (recall == NULL)
        return;
    drop_requests(recall);
    block_release(recall->answer.block);
    TABLE_EACH (struct leaf, leaf, &recall->leaves, by_cid)
        forget(recall, leaf);
    buffer_fini(&recall->scratch);
    free(recall);
}

struct block_source *leaf_cache_source(struct leaf_cache *recall)
{
    return &recall->source;
}
