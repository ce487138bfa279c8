#include "blockstore/ipld/fingerprint_set.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 16 };

// An empty slot is all zeroes.
static struct fingerprint entry_for(struct view key)
{
    struct fingerprint print = fingerprint_of(key);
    print.high |= 1;
    return print;
}

// The slot that holds it, or the empty one where it belongs.
static struct fingerprint *find_slot(const struct fingerprint_set *set, struct fingerprint print)
{
    for (uint64_t at = print.low;; at++) {
        struct fingerprint *slot = &set->slots[at & (set->capacity - 1)];
        if (slot->high == 0 || (slot->high == print.high && slot->low == print.low))
            return slot;
    }
}

static void grow(struct fingerprint_set *set)
{
    const struct fingerprint_set old = *set;
    set->capacity = old.capacity == 0 ? FIRST_CAPACITY : old.capacity * 2;
    set->slots = memory_zeroed(set->capacity, sizeof *set->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].high != 0)
            *find_slot(set, old.slots[i]) = old.slots[i];
    free(old.slots);
}

void fingerprint_set_fini(struct fingerprint_set *set)
{
    free(set->slots);
    *set = (struct fingerprint_set){ 0 };
}

bool fingerprint_set_add(struct fingerprint_set *set, struct view key)
{
    if (set->count >= set->capacity / 4 * 3)
        grow(set);
    const struct fingerprint print = entry_for(key);
    struct fingerprint *slot = find_slot(set, print);
    if (slot->high != 0)
        return false;
    *slot = print;
    set->count++;
    return true;
}

bool fingerprint_set_contains(const struct fingerprint_set *set, struct view key)
{
    return set->count > 0 && find_slot(set, entry_for(key))->high != 0;
}
