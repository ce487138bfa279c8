#include "runtime/base/table.h"
#include "tests/support/samples.h"

#include <criterion/criterion.h>

TestSuite(table, .timeout = 60);

struct item {
    uint32_t key;
    uint64_t added_at; // 0 while it is not in the table
    struct table_entry entry;
};

Test(table, agrees_with_an_array_and_iterates_in_the_order_of_insertion)
{
    static struct item items[2000];
    struct random random = { 1 };
    struct table table = { 0 };
    size_t count = 0;
    for (uint64_t step = 1; step < 20000; step++) {
        const uint32_t key = (uint32_t)random_below(&random, COUNT_OF(items));
        struct item *item = &items[key];
        const struct item *found =
            TABLE_FIND(&table, view_of(&key, sizeof key), struct item, entry);
        cr_assert(found == (item->added_at != 0 ? item : NULL) && table_count(&table) == count);
        if (found == NULL) {
            *item = (struct item){ .key = key, .added_at = step };
            table_add(&table, &item->entry, view_of(&item->key, sizeof item->key));
            count++;
        } else if (random_chance(&random, 50)) {
            table_remove(&table, &item->entry);
            item->added_at = 0;
            count--;
        }
    }
    uint64_t previous = 0;
    TABLE_EACH (struct item, item, &table, entry) {
        cr_assert_gt(item->added_at, previous);
        previous = item->added_at;
        table_remove(&table, &item->entry);
        count--;
    }
    cr_assert(count == 0 && TABLE_FIRST(&table, struct item, entry) == NULL);
}

Test(table, keys_that_differ_only_in_length_are_distinct)
{
    static const char zeroes[3] = { 0 };
    struct table_entry entries[sizeof zeroes];
    struct table table = { 0 };
    for (size_t length = 0; length < sizeof zeroes; length++)
        table_add(&table, &entries[length], view_of(zeroes, length));
    for (size_t length = 0; length < sizeof zeroes; length++) {
        cr_assert_eq(table_find(&table, view_of(zeroes, length)), &entries[length]);
        table_remove(&table, &entries[length]);
    }
}
