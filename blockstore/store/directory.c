#include "blockstore/store/directory.h"

#include "blockstore/store/index.h"
#include "runtime/base/file.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_FILE_MAX_BYTES = 256 };

static bool make_directory(const char *path, struct error *error)
{
    return mkdir(path, 0700) == 0 || errno == EEXIST ||
           FAIL_ERRNO(error, STATUS_STORAGE, "create %s", path);
}

// A draft that a crash left is written over. The format comes last: it also syncs the directory.
static bool write_draft(const char *draft, struct error *error)
{
    char *segments = memory_printf("%s/segments", draft);
    char *index = memory_printf("%s/index", draft);
    char *format = memory_printf("%s/format", draft);
    char *version = memory_printf("%d\n", FORMAT_VERSION);
    unlink(index);
    const bool written = make_directory(draft, error) && make_directory(segments, error) &&
                         index_create(index, error) &&
                         (file_replace(format, view_of_string(version)) ||
                          FAIL_ERRNO(error, STATUS_STORAGE, "create %s", format));
    free(version);
    free(format);
    free(index);
    free(segments);
    return written;
}

static bool create(const char *path, struct error *error)
{
    char *draft = memory_printf("%s.new", path);
    const bool created =
        write_draft(draft, error) && ((rename(draft, path) == 0 && file_sync_parent(path)) ||
                                      FAIL_ERRNO(error, STATUS_STORAGE, "create %s", path));
    free(draft);
    return created;
}

static bool check_version(const char *path, struct buffer *text, struct error *error)
{
    if (!file_load(path, FORMAT_FILE_MAX_BYTES, text))
        return FAIL_ERRNO(error, STATUS_STORAGE, "read %s", path);
    uint64_t version = 0;
    while (text->length > 0 && text->data[text->length - 1] == '\n')
        text->length--;
    if (!text_to_count(buffer_string(text), &version, error) || version == 0)
        return FAIL(error, STATUS_STORAGE, "%s does not hold a format version", path);
    return version == FORMAT_VERSION || FAIL(error, STATUS_STORAGE,
                                             "%s: the repository has format %" PRIu64
                                             ", from a newer blockfetch; this one reads "
                                             "format %d. Upgrade blockfetch, or use another --repo",
                                             path, version, FORMAT_VERSION);
}

bool store_directory_prepare(const char *repository, struct error *error)
{
    char *path = memory_printf("%s/store", repository);
    char *format = memory_printf("%s/format", path);
    struct buffer text = { 0 };
    const bool is_absent = access(path, F_OK) != 0 && errno == ENOENT;
    const bool prepared = is_absent ? create(path, error) : check_version(format, &text, error);
    buffer_fini(&text);
    free(format);
    free(path);
    return prepared;
}
