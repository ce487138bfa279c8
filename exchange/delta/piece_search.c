#include "exchange/delta/piece_search.h"

#include "exchange/delta/hashes.h"
#include "runtime/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { GRANULE_BYTES = 32, FILTER_BITS = 14, MAX_CHAIN = 8 };

struct piece {
    uint64_t hash; // its high bytes
    uint32_t start, length;
    uint32_t next; // 1 + the index of another with the same first FILTER_BITS, or 0
    bool is_found;
};

struct piece_run {
    struct piece_search *search;
    struct piece *pieces;
    size_t count;
    uint64_t mask;
    uint8_t *body;
};

void piece_search_init(struct piece_search *search, struct view old)
{
    search->old = old;
    search->is_used = memory_zeroed(old.length / GRANULE_BYTES + 1, 1);
}

void piece_search_fini(struct piece_search *search)
{
    free(search->is_used);
}

size_t piece_search_unused_bytes(const struct piece_search *search)
{
    size_t unused = 0;
    for (size_t i = 0; i <= search->old.length / GRANULE_BYTES; i++)
        unused += !search->is_used[i];
    return unused * GRANULE_BYTES;
}

size_t piece_count(const struct range_list *ranges, size_t piece_bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < ranges->count; i++)
        count += howmany(ranges->items[i].end - ranges->items[i].start, piece_bytes);
    return count;
}

static void take(const struct piece_run *run, struct piece *piece, size_t at)
{
    piece->is_found = true;
    memcpy(run->body + piece->start, run->search->old.data + at, piece->length);
    memset(run->search->is_used + at / GRANULE_BYTES, true,
           (at + piece->length) / GRANULE_BYTES - at / GRANULE_BYTES);
}

static bool try_shift(const struct piece_run *run, struct piece *piece, int64_t shift)
{
    const struct view old = run->search->old;
    const int64_t at = piece->start + shift;
    if (at < 0 || (size_t)at + piece->length > old.length ||
        (piece_hash(view_of(old.data + at, piece->length)) & run->mask) != piece->hash)
        return false;
    take(run, piece, (size_t)at);
    return true;
}

// Most pieces lie as the one before does, or as one of the next anchors, which costs no rolling.
static void try_shifts(const struct piece_run *run)
{
    const struct piece_search *search = run->search;
    size_t current = 0;
    for (struct piece *piece = run->pieces; piece < run->pieces + run->count; piece++) {
        const size_t last = search->shift_count - 1;
        const size_t tries[] = { current, current + 1, current + 2, last };
        for (size_t i = 0; i < COUNT_OF(tries) && !piece->is_found; i++) {
            if (tries[i] <= last && (i < 3 || last > current + 2) &&
                try_shift(run, piece, search->shifts[tries[i]]))
                current = tries[i];
        }
    }
}

// Returns whether it took a piece. Found ones leave their chain, which for equal pieces is long.
static bool take_chain(const struct piece_run *run, uint32_t *link, uint64_t hash, size_t at)
{
    bool has_taken = false;
    for (size_t passed = 0; *link != 0 && passed < MAX_CHAIN;) {
        struct piece *piece = &run->pieces[*link - 1];
        if (piece->hash == (hash & run->mask)) {
            take(run, piece, at);
            has_taken = true;
            *link = piece->next;
        } else {
            link = &piece->next;
            passed++;
        }
    }
    return has_taken;
}

static void roll(const struct piece_run *run, uint32_t *chains, size_t length, size_t at,
                 size_t end)
{
    const uint8_t *old = run->search->old.data;
    const uint64_t weight = piece_hash_weight(length);
    for (; at + length <= end; at += length) {
        uint64_t hash = piece_hash(view_of(old + at, length));
        for (uint32_t *chain = &chains[hash >> (64 - FILTER_BITS)];
             *chain == 0 || !take_chain(run, chain, hash, at);
             chain = &chains[hash >> (64 - FILTER_BITS)], at++) {
            if (at + length == end)
                return;
            hash = piece_hash_roll(hash, weight, old[at], old[at + length]);
        }
    }
}

static void roll_over_unused(const struct piece_run *run, size_t length)
{
    const struct piece_search *search = run->search;
    uint32_t *chains = NULL;
    for (size_t i = 0; i < run->count; i++) {
        struct piece *piece = &run->pieces[i];
        if (piece->is_found || piece->length != length)
            continue;
        if (chains == NULL)
            chains = memory_zeroed((size_t)1 << FILTER_BITS, sizeof *chains);
        piece->next = chains[piece->hash >> (64 - FILTER_BITS)];
        chains[piece->hash >> (64 - FILTER_BITS)] = (uint32_t)i + 1;
    }
    const size_t granules = search->old.length / GRANULE_BYTES + 1;
    for (size_t first = 0, end = 0; chains != NULL && first < granules; first = end + 1) {
        for (end = first; end < granules && !search->is_used[end];)
            end++;
        if (end > first)
            roll(run, chains, length, (first - (first > 0)) * GRANULE_BYTES,
                 MIN((end + 1) * GRANULE_BYTES, search->old.length));
    }
    free(chains);
}

void piece_search_run(struct piece_search *search, const struct piece_list *list, uint8_t *body,
                      struct range_list *missing)
{
    const size_t unsent_bits = 64 - 8 * list->width;
    struct piece_run run = {
        .search = search,
        .pieces = memory_zeroed(list->hashes.length / list->width, sizeof *run.pieces),
        .mask = UINT64_MAX << unsent_bits,
    };
    run.body = body;
    struct view hashes = list->hashes;
    uint64_t hash = 0;
    for (size_t i = 0; i < list->ranges->count; i++) {
        const struct body_range range = list->ranges->items[i];
        for (size_t at = range.start;
             at < range.end && view_take_big_endian(&hashes, list->width, &hash);
             at += list->piece_bytes)
            run.pieces[run.count++] =
                (struct piece){ .hash = hash << unsent_bits,
                                .start = (uint32_t)at,
                                .length = (uint32_t)MIN(list->piece_bytes, range.end - at) };
    }
    try_shifts(&run);
    roll_over_unused(&run, list->piece_bytes);
    for (const struct piece *piece = run.pieces; piece < run.pieces + run.count; piece++) {
        if (!piece->is_found)
            range_list_add(missing, piece->start, piece->start + piece->length);
    }
    free(run.pieces);
}
