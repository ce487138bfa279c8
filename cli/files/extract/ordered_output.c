#include "cli/files/extract/ordered_output.h"

#include "cli/files/extract/space_check.h"
#include "runtime/base/file.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

enum { GATHER_BYTES = 64 << 10, PIPE_BYTES = 1 << 20 };

struct outlet outlet_open(int fd, struct target *target)
{
    // Whole blocks then fit in a pipe without a context switch. Anything else refuses harmlessly.
    (void)fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
    target->shows_progress = !isatty(fd);
    return (struct outlet){ .fd = fd };
}

static bool write_now(const struct outlet *outlet, struct view bytes, struct error *error)
{
    return file_write(outlet->fd, bytes) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "cannot write the output");
}

bool outlet_flush(struct outlet *outlet, struct error *error)
{
    const struct view pending = buffer_view(&outlet->pending);
    outlet->pending.length = 0;
    return write_now(outlet, pending, error);
}

bool outlet_write(struct outlet *outlet, struct view bytes, struct error *error)
{
    if (bytes.length >= GATHER_BYTES)
        return outlet_flush(outlet, error) && write_now(outlet, bytes, error);
    buffer_append(&outlet->pending, bytes);
    return outlet->pending.length < GATHER_BYTES || outlet_flush(outlet, error);
}

bool outlet_finish(struct outlet *outlet, bool succeeded, struct error *error)
{
    struct error later;
    const bool flushed = outlet_flush(outlet, succeeded ? error : &later);
    buffer_fini(&outlet->pending);
    return succeeded && flushed;
}

struct file_outlet {
    struct outlet outlet;
    struct target *target;
    uint64_t offset, length, max_size;
};

static bool start_file(const struct file_outlet *file, const struct read_item *item,
                       struct error *error)
{
    const struct entry *entry = item->entry;
    if (entry->type == ENTRY_DIRECTORY)
        return FAIL(error, STATUS_FAILED, "is a directory; `ls` lists it and `get` saves it");
    if (entry->type == ENTRY_SYMLINK)
        return FAIL(error, STATUS_FAILED, "is a symlink to %.*s", VIEW_PRINTF(item->data));
    if (entry->type != ENTRY_FILE)
        return refuse_other_entry(entry, error);
    file->target->total_bytes = MIN(file->length, entry->size - MIN(file->offset, entry->size));
    return space_check_check_max_size(entry->size, file->max_size, error);
}

static bool visit_file(void *context, struct reader *reader, const struct read_item *item,
                       struct error *error)
{
    (void)reader;
    struct file_outlet *file = context;
    if (item->event == READ_ENTER)
        return start_file(file, item, error);
    if (item->event != READ_DATA)
        return true;
    target_advance(file->target, item->data.length);
    return outlet_write(&file->outlet, item->data, error);
}

static bool flush_file(void *context, struct error *error)
{
    return outlet_flush(&((struct file_outlet *)context)->outlet, error);
}

bool outlet_send_file(struct target *target, uint64_t offset, uint64_t length, uint64_t max_size,
                      struct error *error)
{
    static const struct read_visitor visitor = { visit_file, flush_file };
    struct file_outlet file = { outlet_open(STDOUT_FILENO, target), target, offset, length,
                                max_size };
    const struct read_options options = { .ordered = true,
                                          .contents = length > 0,
                                          .offset = offset,
                                          .length = length,
                                          .context = &file };
    return outlet_finish(&file.outlet, target_read(target, options, &visitor, error), error);
}
