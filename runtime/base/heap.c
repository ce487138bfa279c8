#include "runtime/base/heap.h"

static size_t count_of(const struct heap *heap)
{
    return heap->links.length / sizeof(void *);
}

static struct heap_link **slot(const struct heap *heap, size_t place)
{
    return (struct heap_link **)(void *)heap->links.data + (place - 1);
}

static void set(const struct heap *heap, size_t place, struct heap_link *link)
{
    *slot(heap, place) = link;
    link->place = (uint32_t)place;
}

struct heap_link *heap_first(const struct heap *heap)
{
    return count_of(heap) > 0 ? *slot(heap, 1) : NULL;
}

void heap_put(struct heap *heap, struct heap_link *link, heap_order *goes_before)
{
    if (link->place == 0)
        buffer_append(&heap->links, view_of(&link, sizeof(void *)));
    size_t place = link->place > 0 ? link->place : count_of(heap);
    for (; place > 1 && goes_before(link, *slot(heap, place / 2)); place /= 2)
        set(heap, place, *slot(heap, place / 2));
    for (size_t child; (child = 2 * place) <= count_of(heap); place = child) {
        if (child < count_of(heap) && goes_before(*slot(heap, child + 1), *slot(heap, child)))
            child++;
        if (!goes_before(*slot(heap, child), link))
            break;
        set(heap, place, *slot(heap, child));
    }
    set(heap, place, link);
}

void heap_remove(struct heap *heap, struct heap_link *link, heap_order *goes_before)
{
    if (link->place == 0)
        return;
    struct heap_link *last = *slot(heap, count_of(heap));
    heap->links.length -= sizeof(void *);
    last->place = link->place;
    link->place = 0;
    if (last != link)
        heap_put(heap, last, goes_before);
}

void heap_fini(struct heap *heap)
{
    buffer_fini(&heap->links);
}
