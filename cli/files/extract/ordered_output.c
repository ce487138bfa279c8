#include "cli/files/extract/ordered_output.h"

#include "cli/files/extract/space_check.h"
#include "runtime/base/file.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

enum { GATHER_BYTES = 64 << 10, PIPE_BYTES = 1 << 20 };

struct ordered_output ordered_output_open(int fd, struct resolved_ref *content)
{
    // Whole blocks then fit in a pipe without a context switch. Anything else refuses harmlessly.
    (void)fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
    content->shows_progress = !isatty(fd);
    return (struct ordered_output){ .fd = fd };
}

static bool write_now(const struct ordered_output *output, struct view bytes, struct error *error)
{
    return file_write(output->fd, bytes) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "cannot write the output");
}

bool ordered_output_flush(struct ordered_output *output, struct error *error)
{
    const struct view pending = buffer_view(&output->pending);
    output->pending.length = 0;
    return write_now(output, pending, error);
}

bool ordered_output_write(struct ordered_output *output, struct view bytes, struct error *error)
{
    if (bytes.length >= GATHER_BYTES)
        return ordered_output_flush(output, error) && write_now(output, bytes, error);
    buffer_append(&output->pending, bytes);
    return output->pending.length < GATHER_BYTES || ordered_output_flush(output, error);
}

bool ordered_output_finish(struct ordered_output *output, bool succeeded, struct error *error)
{
    struct error later;
    const bool flushed = ordered_output_flush(output, succeeded ? error : &later);
    buffer_fini(&output->pending);
    return succeeded && flushed;
}

struct file_range {
    struct ordered_output output;
    struct resolved_ref *content;
    uint64_t offset, length, max_size;
};

static bool start_file(const struct file_range *file, const struct read_item *item,
                       struct error *error)
{
    const struct entry *entry = item->entry;
    if (entry->type == ENTRY_DIRECTORY)
        return FAIL(error, STATUS_FAILED, "is a directory; `ls` lists it and `get` saves it");
    if (entry->type == ENTRY_SYMLINK)
        return FAIL(error, STATUS_FAILED, "is a symlink to %.*s", VIEW_PRINTF(item->data));
    if (entry->type != ENTRY_FILE)
        return refuse_other_entry(entry, error);
    file->content->total_bytes = MIN(file->length, entry->size - MIN(file->offset, entry->size));
    return space_check_max_size(entry->size, file->max_size, error);
}

static bool visit_file(void *context, struct reader *reader, const struct read_item *item,
                       struct error *error)
{
    (void)reader;
    struct file_range *file = context;
    if (item->event == READ_ENTER)
        return start_file(file, item, error);
    if (item->event != READ_DATA)
        return true;
    resolved_ref_advance(file->content, item->data.length);
    return ordered_output_write(&file->output, item->data, error);
}

static bool flush_file(void *context, struct error *error)
{
    return ordered_output_flush(&((struct file_range *)context)->output, error);
}

bool ordered_output_send_file(struct resolved_ref *content, uint64_t offset, uint64_t length,
                              uint64_t max_size, struct error *error)
{
    static const struct read_visitor visitor = { visit_file, flush_file };
    struct file_range file = { ordered_output_open(STDOUT_FILENO, content), content, offset, length,
                               max_size };
    const struct read_options options = { .ordered = true,
                                          .contents = length > 0,
                                          .offset = offset,
                                          .length = length,
                                          .context = &file };
    return ordered_output_finish(&file.output, resolved_ref_read(content, options, &visitor, error),
                                 error);
}
