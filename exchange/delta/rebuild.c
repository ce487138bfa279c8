#include "exchange/delta/rebuild.h"

#include "exchange/delta/compression.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_SLACK_BYTES = 8 << 10, // how far beyond its anchors' reach a piece is looked for
    LAST_PIECE_BYTES = 64,
    SURE_PIECE_BYTES = 512, // hashes of these cost under 1% of the data, so they are always tried
    // A block with a few edits takes three round trips rather than four or five: so little is cut
    // this fine at once, and what is left then is not worth another.
    FEW_BYTES = 64 << 10,
    FINE_PIECE_BYTES = 256,
    ROUND_TRIP_BYTES = 4 << 10,
    MAX_RANGES = QUERY_MAX_BYTES / 7,
    SPARE_HASH_BITS = 10, // so about one list in a thousand has a false match
};

void rebuild_fini(struct rebuild *rebuild)
{
    buffer_fini(&rebuild->answer);
    blob_release(rebuild->bytes);
    blob_release(rebuild->old);
    block_release(rebuild->block);
    range_list_fini(&rebuild->missing);
    piece_search_fini(&rebuild->search);
}

void rebuild_query(const struct rebuild *rebuild, struct buffer *query)
{
    buffer_append_varint(query, rebuild->asked);
    if (rebuild->asked == QUERY_HASHES) {
        buffer_append_varint(query, rebuild->piece_bytes);
        buffer_append_varint(query, rebuild->width);
    }
    range_list_encode(&rebuild->missing, query);
}

// Leaves the hashes in `answer`.
static bool take_outline(struct rebuild *rebuild, struct view *answer, size_t max_bytes)
{
    struct view head;
    struct view tail;
    uint64_t size = 0;
    uint64_t count = 0;
    if (!view_take_prefixed(answer, &head) || !view_take_prefixed(answer, &tail) ||
        !view_take_varint(answer, &size) || size < QUERY_MIN_BODY_BYTES || size > max_bytes ||
        head.length + size + tail.length > max_bytes || !view_take_varint(answer, &count) ||
        count > OUTLINE_MAX_PARTS)
        return false;
    for (uint64_t end = 0, step = 0, key = 0; rebuild->anchor_count < count; end += step) {
        if (!view_take_varint(answer, &step) || step > size - end ||
            !view_take_big_endian(answer, sizeof(uint32_t), &key))
            return false;
        rebuild->anchors[rebuild->anchor_count++] =
            (struct anchor){ (uint32_t)(end + step), (uint32_t)key };
    }
    rebuild->bytes = blob_new(head.length + size + tail.length);
    rebuild->body = rebuild->bytes->data + head.length;
    rebuild->body_bytes = size;
    views_gather(&head, 1, rebuild->bytes->data);
    views_gather(&tail, 1, rebuild->body + size);
    range_list_add(&rebuild->missing, 0, size);
    rebuild->piece_bytes = outline_piece_bytes(size);
    rebuild->width = OUTLINE_HASH_BYTES;
    return true;
}

void rebuild_take_answer(struct rebuild *rebuild, struct view answer, size_t max_bytes)
{
    const bool is_sound =
        rebuild->asked == QUERY_DATA
            ? answer.length > 0 && answer.length <= 1 + range_list_bytes(&rebuild->missing)
            : (rebuild->asked == QUERY_HASHES ||
               take_outline(rebuild, &answer, MIN(max_bytes, BLOCK_MAX_BYTES))) &&
                  answer.length ==
                      piece_count(&rebuild->missing, rebuild->piece_bytes) * rebuild->width;
    if (is_sound)
        buffer_append(&rebuild->answer, answer);
    else
        rebuild->state = REBUILD_FALSE;
}

// An anchor that is in the old data.
struct found_anchor {
    int64_t offset, position;
};

static int by_start(const void *a, const void *b)
{
    const uint64_t first = ((const struct old_range *)a)->start;
    const uint64_t second = ((const struct old_range *)b)->start;
    return (first > second) - (first < second);
}

// Each anchor stands for the body as far as its neighbours. Returns the bytes to read.
static size_t choose_ranges(const struct found_anchor *found, size_t count, int64_t body_bytes,
                            int64_t old_bytes, struct old_read *read)
{
    const int64_t slack = MIN(MAX_SLACK_BYTES, body_bytes / (int64_t)MAX(count, 2));
    for (size_t i = 0; i < count; i++) {
        const int64_t origin = found[i].position - found[i].offset;
        const int64_t start = origin + (i > 0 ? found[i - 1].offset : 0) - slack;
        const int64_t end = origin + (i + 1 < count ? found[i + 1].offset : body_bytes) + slack;
        read->ranges[i] = (struct old_range){ (uint64_t)MIN(MAX(start, 0), old_bytes),
                                              (uint64_t)MIN(MAX(end, 0), old_bytes) };
    }
    qsort(read->ranges, count, sizeof *read->ranges, by_start);
    size_t bytes = 0;
    read->range_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct old_range range = read->ranges[i];
        if (read->range_count == 0 || range.start > read->ranges[read->range_count - 1].end)
            read->ranges[read->range_count++] = (struct old_range){ range.start, range.start };
        struct old_range *last = &read->ranges[read->range_count - 1];
        bytes += MAX(range.end, last->end) - last->end;
        last->end = MAX(range.end, last->end);
    }
    return bytes;
}

static int64_t offset_in_read(const struct old_read *read, int64_t position)
{
    int64_t before = 0;
    const struct old_range *range = read->ranges;
    for (; range + 1 < read->ranges + read->range_count && (int64_t)range->end < position; range++)
        before += (int64_t)(range->end - range->start);
    return before + position - (int64_t)range->start;
}

int64_t rebuild_locate(struct rebuild *rebuild, const struct old_index *index, int64_t expected,
                       struct old_read *read)
{
    struct found_anchor found[OUTLINE_MAX_PARTS];
    size_t count = 0;
    for (size_t i = 0; i < rebuild->anchor_count; i++) {
        found[count] = (struct found_anchor){ rebuild->anchors[i].end,
                                              old_index_find(index, rebuild->anchors[i].key) };
        count += found[count].position != NO_POSITION;
    }
    const bool is_too_sparse_to_tell = index->spacing * 4 > rebuild->body_bytes;
    if (count == 0 && expected != NO_POSITION && is_too_sparse_to_tell)
        found[count++] = (struct found_anchor){ 0, expected };
    const size_t bytes =
        choose_ranges(found, count, (int64_t)rebuild->body_bytes, (int64_t)index->old->bytes, read);
    if (count == 0 || bytes == 0) {
        rebuild->state = REBUILD_USELESS;
        return NO_POSITION;
    }
    rebuild->old = blob_new(bytes);
    read->out = rebuild->old->data;
    struct piece_search *search = &rebuild->search;
    piece_search_init(search, blob_view(rebuild->old));
    for (size_t i = 0; i < count; i++) {
        const int64_t shift = offset_in_read(read, found[i].position) - found[i].offset;
        if (i == 0 || shift != search->shifts[search->shift_count - 1])
            search->shifts[search->shift_count++] = shift;
    }
    return found[count - 1].position - found[count - 1].offset;
}

static void verify(struct rebuild *rebuild)
{
    const bool matches = cid_matches(&rebuild->cid, blob_view(rebuild->bytes));
    if (matches)
        rebuild->block = block_new(&rebuild->cid, blob_view(rebuild->bytes), rebuild->bytes);
    rebuild->state = matches ? REBUILD_DONE : REBUILD_FALSE;
}

static void take_data(struct rebuild *rebuild)
{
    const struct range_list *missing = &rebuild->missing;
    struct view data = view_of(rebuild->answer.data + 1, rebuild->answer.length - 1);
    struct buffer prefix = { 0 };
    struct blob *unpacked = NULL;
    if (rebuild->answer.data[0] == DATA_COMPRESSED) {
        data_prefix(view_of(rebuild->body, rebuild->body_bytes), missing, &prefix);
        unpacked = blob_new(range_list_bytes(missing));
        data = compression_unpack(data, buffer_view(&prefix), unpacked->data, unpacked->length)
                   ? blob_view(unpacked)
                   : view_of(NULL, 0);
    }
    rebuild->state = REBUILD_FALSE;
    if (data.length == range_list_bytes(missing)) {
        struct view part;
        for (const struct body_range *range = missing->items;
             range < missing->items + missing->count &&
             view_take(&data, range->end - range->start, &part);
             range++)
            views_gather(&part, 1, rebuild->body + range->start);
        verify(rebuild);
    }
    buffer_fini(&prefix);
    blob_release(unpacked);
}

// Gives up the shortest of what was found, until the ranges fit in a query.
static void bound_ranges(struct range_list *ranges)
{
    for (size_t gap = LAST_PIECE_BYTES; ranges->count > MAX_RANGES; gap *= 2) {
        size_t kept = 1;
        for (size_t i = 1; i < ranges->count; i++) {
            if (ranges->items[i].start - ranges->items[kept - 1].end <= gap)
                ranges->items[kept - 1].end = ranges->items[i].end;
            else
                ranges->items[kept++] = ranges->items[i];
        }
        ranges->count = kept;
    }
}

static size_t bit_length(size_t number)
{
    return 64 - (size_t)__builtin_clzll(number | 1);
}

// Smaller pieces are asked for while they are likely to save more than their hashes cost.
static void choose_query(struct rebuild *rebuild, size_t found_bytes)
{
    const size_t missing_bytes = range_list_bytes(&rebuild->missing);
    const size_t unused_bytes = piece_search_unused_bytes(&rebuild->search);
    const size_t was = rebuild->piece_bytes;
    const size_t finer = MAX(was / 16, LAST_PIECE_BYTES);
    const size_t next = missing_bytes <= FEW_BYTES ? MIN(finer, FINE_PIECE_BYTES) : finer;
    const size_t count = piece_count(&rebuild->missing, next);
    const size_t width = howmany(bit_length(unused_bytes * count) + SPARE_HASH_BITS, 8);
    const size_t likely_bytes = MIN(found_bytes + rebuild->missing.count * was, unused_bytes);
    const bool pays = was >= 2 * LAST_PIECE_BYTES && missing_bytes > 2 * next &&
                      (missing_bytes > ROUND_TRIP_BYTES || rebuild->asked == QUERY_OUTLINE) &&
                      (next >= SURE_PIECE_BYTES || likely_bytes > 8 * count * width);
    rebuild->asked = pays ? QUERY_HASHES : QUERY_DATA;
    rebuild->piece_bytes = next;
    rebuild->width = width;
    if (!pays && missing_bytes == rebuild->body_bytes)
        rebuild->state = REBUILD_USELESS;
}

static void take_hashes(struct rebuild *rebuild)
{
    struct range_list asked = rebuild->missing;
    const struct piece_list list = { &asked, rebuild->piece_bytes, rebuild->width,
                                     buffer_view(&rebuild->answer) };
    rebuild->missing = (struct range_list){ 0 };
    piece_search_run(&rebuild->search, &list, rebuild->body, &rebuild->missing);
    bound_ranges(&rebuild->missing);
    const size_t missing_bytes = range_list_bytes(&rebuild->missing);
    rebuild->reused_bytes = rebuild->body_bytes - missing_bytes;
    if (missing_bytes == 0)
        verify(rebuild);
    else
        choose_query(rebuild,
                     range_list_bytes(&asked) - MIN(missing_bytes, range_list_bytes(&asked)));
    range_list_fini(&asked);
}

void rebuild_work(struct rebuild *rebuild)
{
    if (rebuild->asked == QUERY_DATA)
        take_data(rebuild);
    else
        take_hashes(rebuild);
    buffer_fini(&rebuild->answer);
}
