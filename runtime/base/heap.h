// An intrusive binary heap. All zeroes is an empty heap, and a link that is in none.
#pragma once

#include "runtime/base/bytes.h"

struct heap_link {
    uint32_t place; // counted from 1; 0 when it is in no heap
};

struct heap {
    struct buffer links;
};

// Whether `a` goes before `b`. Every call on one heap passes the same order.
typedef bool heap_order(const struct heap_link *a, const struct heap_link *b);

// NULL if it is empty.
struct heap_link *heap_first(const struct heap *heap);
// Adds the link, or moves it to where its changed key belongs.
void heap_put(struct heap *heap, struct heap_link *link, heap_order *goes_before);
// Does nothing to a link that is in no heap.
void heap_remove(struct heap *heap, struct heap_link *link, heap_order *goes_before);
void heap_fini(struct heap *heap);
