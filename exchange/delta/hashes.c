#include "exchange/delta/hashes.h"

#include <pthread.h>
#include <sys/param.h>

enum { STRIDE = 8 };

static uint64_t gear[256];

// The outputs of SplitMix64 from the seed 0.
static void fill_gear(void)
{
    for (uint64_t i = 0; i < 256; i++) {
        uint64_t value = (i + 1) * PIECE_MULTIPLIER;
        value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
        gear[i] = value ^ value >> 31;
    }
}

static uint64_t window_hash(const uint8_t *end)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_gear);
    uint64_t hash = 0;
    for (const uint8_t *at = end - ANCHOR_WINDOW_BYTES; at < end; at++)
        hash = 2 * hash + gear[*at];
    return hash;
}

// Moves the window on from `at` until its hash is below `bound`, or it ends at `end`.
static size_t roll_until_below(const uint8_t *data, size_t at, size_t end, uint64_t bound,
                               uint64_t *window)
{
    uint64_t hash = *window;
    for (; at + 4 <= end; at += 4) {
        const uint64_t first = 2 * hash + gear[data[at]];
        const uint64_t second = 2 * first + gear[data[at + 1]];
        const uint64_t third = 2 * second + gear[data[at + 2]];
        const uint64_t fourth = 2 * third + gear[data[at + 3]];
        if (first < bound || second < bound || third < bound || fourth < bound)
            break;
        hash = fourth;
    }
    while (at < end && (hash = 2 * hash + gear[data[at++]]) >= bound)
        ;
    *window = hash;
    return at;
}

static struct anchor anchor_at(size_t end, uint64_t hash)
{
    return (struct anchor){ (uint32_t)end, (uint32_t)(hash * PIECE_MULTIPLIER >> 32) };
}

struct anchor anchor_lowest(struct view data, size_t start, size_t end)
{
    size_t at = MAX(start + 1, ANCHOR_WINDOW_BYTES);
    uint64_t hash = window_hash(data.data + at);
    uint64_t lowest = hash;
    size_t lowest_at = at;
    while (at < end) {
        at = roll_until_below(data.data, at, end, lowest, &hash);
        lowest_at = hash < lowest ? at : lowest_at;
        lowest = MIN(hash, lowest);
    }
    return anchor_at(lowest_at, lowest);
}

void anchors_find(struct view data, uint64_t spacing, struct buffer *anchors)
{
    if (data.length < ANCHOR_WINDOW_BYTES)
        return;
    const uint64_t bound = UINT64_MAX / spacing;
    uint64_t hash = window_hash(data.data + ANCHOR_WINDOW_BYTES);
    uint64_t last = UINT64_MAX; // repeating data would give the same one over and over
    for (size_t at = ANCHOR_WINDOW_BYTES;;) {
        if (hash < bound && hash != last) {
            const struct anchor anchor = anchor_at(at, hash);
            buffer_append(anchors, view_of(&anchor, sizeof anchor));
            last = hash;
        }
        if (at == data.length)
            return;
        at = roll_until_below(data.data, at, data.length, bound, &hash);
    }
}

uint64_t piece_hash_weight(size_t length)
{
    uint64_t weight = 1;
    for (uint64_t square = PIECE_MULTIPLIER; length > 0; length /= 2, square *= square)
        weight *= length % 2 == 1 ? square : 1;
    return weight;
}

// Eight bytes a step, so that the multiplications need not wait for each other.
uint64_t piece_hash(struct view piece)
{
    uint64_t weights[STRIDE];
    weights[STRIDE - 1] = PIECE_MULTIPLIER;
    for (size_t i = STRIDE - 1; i > 0; i--)
        weights[i - 1] = weights[i] * PIECE_MULTIPLIER;
    uint64_t hash = 0;
    size_t at = 0;
    for (; at + STRIDE <= piece.length; at += STRIDE) {
        const uint8_t *b = piece.data + at;
        hash = hash * weights[0] +
               (b[0] * weights[0] + b[1] * weights[1] + b[2] * weights[2] + b[3] * weights[3] +
                b[4] * weights[4] + b[5] * weights[5] + b[6] * weights[6] + b[7] * weights[7]);
    }
    for (; at < piece.length; at++)
        hash = (hash + piece.data[at]) * PIECE_MULTIPLIER;
    return hash;
}
