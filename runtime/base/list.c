#include "runtime/base/list.h"

#include <utlist.h>

void list_remove(struct link *link)
{
    struct list *list = link->list;
    if (list == NULL)
        return;
    DL_DELETE(list->head, link);
    list->count--;
    *link = (struct link){ 0 };
}

void list_insert_before(struct list *list, struct link *position_or_null, struct link *link)
{
    if (link == position_or_null)
        return;
    list_remove(link);
    DL_PREPEND_ELEM(list->head, position_or_null, link);
    link->list = list;
    list->count++;
}

void list_append(struct list *list, struct link *link)
{
    list_insert_before(list, NULL, link);
}

void list_prepend(struct list *list, struct link *link)
{
    list_insert_before(list, list->head, link);
}

struct link *list_pop(struct list *list)
{
    struct link *link = list->head;
    if (link != NULL)
        list_remove(link);
    return link;
}

struct link *list_last(const struct list *list)
{
    return list->head == NULL ? NULL : list->head->prev;
}
