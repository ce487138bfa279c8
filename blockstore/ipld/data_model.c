#include "blockstore/ipld/data_model.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

void ipld_value_fini(struct ipld_value *value)
{
    for (size_t i = 0; i < value->count; i++)
        ipld_value_fini(&value->items[i]);
    free(value->items);
    buffer_fini(&value->bytes);
    buffer_fini(&value->key);
}

struct ipld_value *ipld_value_add(struct ipld_value *parent, struct view key)
{
    parent->items = memory_grow(parent->items, parent->count, sizeof *parent->items);
    struct ipld_value *item = &parent->items[parent->count++];
    *item = (struct ipld_value){ 0 };
    buffer_append(&item->key, key);
    return item;
}

static int compare_keys(const void *first, const void *second, void *shortest_first)
{
    const struct view a = buffer_view(&((const struct ipld_value *)first)->key);
    const struct view b = buffer_view(&((const struct ipld_value *)second)->key);
    if (*(bool *)shortest_first && a.length != b.length)
        return a.length < b.length ? -1 : 1;
    return view_compare(a, b);
}

bool ipld_map_sort(struct ipld_value *map, bool shortest_first, struct error *error)
{
    if (map->count > 1)
        qsort_r(map->items, map->count, sizeof *map->items, compare_keys, &shortest_first);
    for (size_t i = 1; i < map->count; i++) {
        if (compare_keys(&map->items[i - 1], &map->items[i], &shortest_first) == 0)
            return FAIL(error, STATUS_INVALID, "a map has the key \"%s\" twice",
                        buffer_string(&map->items[i].key));
    }
    return true;
}
