// An intrusive doubly linked list. All zeroes is an empty list, and a link that is in none.
#pragma once

#include "runtime/base/memory.h"

#include <stdbool.h>

struct list {
    struct link *head;
    size_t count;
};

struct link {
    struct link *prev, *next;
    struct list *list; // the list it is in, or NULL
};

// Both first take the link out of any list that it is in.
void list_append(struct list *list, struct link *link);
void list_insert_before(struct list *list, struct link *position_or_null, struct link *link);
void list_prepend(struct list *list, struct link *link);
// Does nothing to a link that is in no list.
void list_remove(struct link *link);
struct link *list_pop(struct list *list);
struct link *list_last(const struct list *list);

static inline void *intrusive_owner(void *member, size_t offset)
{
    return member == NULL ? NULL : (char *)member - offset;
}

// CONTAINER_OF that maps NULL to NULL.
#define OWNER_OF(pointer, type, member) ((type *)intrusive_owner(pointer, offsetof(type, member)))
#define LIST_FIRST_OF(list, type, member) OWNER_OF((list)->head, type, member)
#define LIST_POP(list, type, member) OWNER_OF(list_pop(list), type, member)

// The body may remove or free `item`, but no other.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a declarator
#define LIST_EACH(type, item, list, member)                                                        \
    for (type *item = LIST_FIRST_OF(list, type, member), *item##_next = NULL;                      \
         item != NULL && (item##_next = OWNER_OF(item->member.next, type, member), true);          \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
