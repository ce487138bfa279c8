#include "cli/files/extract/missing.h"

#include "runtime/base/json_fields.h"

#include <inttypes.h>

// A length of 0 stands for the entry itself, or for some of a directory's entries.
static void list(const struct entry *entry, uint64_t offset, uint64_t length,
                 const struct observer *observer)
{
    struct buffer path = { 0 };
    entry_path(entry, &path);
    json_t *object = json_set_name(json_object(), "missing", buffer_view(&path));
    if (length > 0) {
        field_set_number(object, "offset", offset);
        field_set_number(object, "length", length);
        observer->result(object, "missing %s bytes %" PRIu64 "-%" PRIu64, buffer_string(&path),
                         offset, offset + length - 1);
    } else {
        observer->result(object, "missing %s%s", buffer_string(&path),
                         entry->type == ENTRY_DIRECTORY ? "/ (some entries)" : "");
    }
    buffer_fini(&path);
}

void missing_flush(struct missing_parts *missing, const struct entry *entry,
                   const struct observer *observer)
{
    if (missing->length > 0)
        list(entry, missing->offset, missing->length, observer);
    missing->length = 0;
}

void missing_add(struct missing_parts *missing, const struct read_item *item,
                 const struct observer *observer)
{
    if (item->length > 0) {
        if (item->offset != missing->offset + missing->length)
            missing_flush(missing, item->entry, observer);
        if (missing->length == 0)
            missing->offset = item->offset;
        missing->length += item->length;
    } else if (!missing->any) {
        list(item->entry, 0, 0, observer);
    }
    missing->any = true;
}
