// GNU's tar format, which takes names of any length and any bytes, and sizes over 8 GiB. The same
// CID and options always give the same archive.
#include "blockstore/unixfs/streams.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tar.h>

enum { RECORD_BYTES = 512, LONG_NAME = 'L', LONG_TARGET = 'K' };

struct tar_header {
    char name[100], mode[8], owner[8], group[8], size[12], mtime[12], checksum[8];
    char type, target[100], magic[8], unused[247];
};

struct tar_stream {
    struct byte_stream stream;
    struct reader *reader;
    struct buffer records, path;
    int64_t default_mtime;
    bool has_ended;
};

static const uint8_t zeroes[2 * RECORD_BYTES];

static struct view padding_after(uint64_t length)
{
    return view_of(zeroes, -length % RECORD_BYTES);
}

// In octal if that fits, else in base 256 with the top bit set.
static void set_number(char *field, size_t width, uint64_t value)
{
    const bool is_octal = value >> (3 * (width - 1)) == 0;
    for (size_t i = width - is_octal; i-- > 0; value >>= is_octal ? 3 : 8)
        field[i] = (char)(is_octal ? '0' + (value & 7) : value & 0xff);
    if (!is_octal)
        field[0] = (char)0x80;
}

static void append_header(struct buffer *out, struct tar_header header, uint32_t mode,
                          uint64_t size, uint64_t mtime)
{
    set_number(header.mode, sizeof header.mode, mode);
    set_number(header.owner, sizeof header.owner, 0);
    set_number(header.group, sizeof header.group, 0);
    set_number(header.size, sizeof header.size, size);
    set_number(header.mtime, sizeof header.mtime, mtime);
    memcpy(header.magic, "ustar  ", sizeof header.magic);
    memset(header.checksum, ' ', sizeof header.checksum);
    const struct view bytes = view_of(&header, sizeof header);
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes.length; i++)
        sum += bytes.data[i];
    set_number(header.checksum, sizeof header.checksum, sum);
    buffer_append(out, bytes);
}

// Text that does not fit in its field goes ahead, as an entry of its own.
static void set_text(struct buffer *out, char *field, size_t width, char long_type,
                     struct view text)
{
    if (text.length > 0)
        memcpy(field, text.data, MIN(text.length, width));
    if (text.length < width)
        return;
    append_header(out, (struct tar_header){ .name = "././@LongLink", .type = long_type }, 0,
                  text.length + 1, 0);
    buffer_append(out, text);
    buffer_append_byte(out, 0);
    buffer_append(out, padding_after(text.length + 1));
}

static bool append_entry(struct tar_stream *tar, const struct read_item *item, struct error *error)
{
    static const struct {
        char type;
        uint32_t mode;
    } kinds[] = { [ENTRY_FILE] = { REGTYPE, 0644 },
                  [ENTRY_DIRECTORY] = { DIRTYPE, 0755 },
                  [ENTRY_SYMLINK] = { SYMTYPE, 0777 } };
    const struct entry *entry = item->entry;
    if (entry->type == ENTRY_OTHER) {
        error_set(error, STATUS_INVALID, "is not a file, directory or symlink");
        entry_blame(entry, error);
        return false;
    }
    struct tar_header header = { .type = kinds[entry->type].type };
    tar->path.length = 0;
    entry_path(entry, &tar->path);
    set_text(&tar->records, header.name, sizeof header.name, LONG_NAME, buffer_view(&tar->path));
    if (entry->type == ENTRY_SYMLINK)
        set_text(&tar->records, header.target, sizeof header.target, LONG_TARGET, item->data);
    const struct unixfs_metadata *metadata = &entry->metadata;
    append_header(
        &tar->records, header, metadata->has_mode ? metadata->mode & 0777 : kinds[entry->type].mode,
        entry->type == ENTRY_FILE ? entry->size : 0,
        (uint64_t)MAX(metadata->has_mtime ? metadata->mtime_seconds : tar->default_mtime, 0));
    return true;
}

static enum walk_step next_piece(struct byte_stream *stream, struct view *piece,
                                 struct error *error)
{
    struct tar_stream *tar = CONTAINER_OF(stream, struct tar_stream, stream);
    if (tar->has_ended)
        return WALK_DONE;
    struct read_item item;
    const enum walk_step step = reader_next(tar->reader, &item, error);
    tar->records.length = 0;
    if (step == WALK_DONE) {
        tar->has_ended = true;
        *piece = view_of(zeroes, sizeof zeroes);
    } else if (step != WALK_ITEM) {
        return step;
    } else if (item.event == READ_DATA) {
        *piece = item.data;
    } else if (item.event == READ_LEAVE) {
        *piece = padding_after(item.entry->type == ENTRY_FILE ? item.entry->size : 0);
    } else if (append_entry(tar, &item, error)) {
        *piece = buffer_view(&tar->records);
    } else {
        return WALK_FAILED;
    }
    return WALK_ITEM;
}

static void free_stream(struct byte_stream *stream)
{
    struct tar_stream *tar = CONTAINER_OF(stream, struct tar_stream, stream);
    reader_free(tar->reader);
    buffer_fini(&tar->records);
    buffer_fini(&tar->path);
    free(tar);
}

struct byte_stream *tar_stream_new(struct block_source *source, const struct cid *root,
                                   struct tar_options options)
{
    const struct cid_text name = cid_format(root);
    const struct read_options reading = { .name = options.name != NULL ? options.name : name.text,
                                          .ordered = true,
                                          .contents = true,
                                          .levels = READ_ALL_LEVELS };
    struct tar_stream *tar = NEW(struct tar_stream);
    tar->stream = (struct byte_stream){ next_piece, free_stream };
    tar->reader = reader_new(source, root, &reading);
    tar->default_mtime = options.default_mtime;
    return &tar->stream;
}
