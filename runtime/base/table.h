// An intrusive hash table that iterates in the order of insertion. Keys are hashed with SipHash
// under a secret, so peers cannot choose collisions. All zeroes is an empty table.
#pragma once

#include "runtime/base/bytes.h"
#include "runtime/base/list.h"

#include <uthash.h>

struct table_entry {
    UT_hash_handle hh;
};

struct table {
    struct table_entry *head;
};

// `key` is borrowed until the entry is removed, and must not be in the table yet.
void table_add(struct table *table, struct table_entry *entry, struct view key);
void table_remove(struct table *table, struct table_entry *entry);
struct table_entry *table_find(const struct table *table, struct view key);
size_t table_count(const struct table *table);

#define TABLE_FIND(table, key, type, member) OWNER_OF(table_find(table, key), type, member)
#define TABLE_FIRST(table, type, member) OWNER_OF((table)->head, type, member)

// The body may remove or free `item`, but no other.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a declarator
#define TABLE_EACH(type, item, table, member)                                                      \
    for (type *item = TABLE_FIRST(table, type, member), *item##_next = NULL;                       \
         item != NULL && (item##_next = OWNER_OF(item->member.hh.next, type, member), true);       \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
