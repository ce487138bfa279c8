#include "cli/files/scan/file_import.h"

#include "blockstore/store/reflink.h"
#include "blockstore/unixfs/file_builder.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

void file_import_fini(struct file_import *import)
{
    parallel_for_fini(&import->threads);
    leaf_batch_fini(&import->batches[0]);
    leaf_batch_fini(&import->batches[1]);
}

static bool read_batch(struct leaf_batch *batch, struct local_file *file, struct error *error)
{
    for (struct span room; (room = leaf_batch_room(batch)).length > 0;) {
        size_t length = 0;
        if (!local_file_read(file, room.data, room.length, &length, error))
            return false;
        leaf_batch_fill(batch, length, length < room.length);
    }
    return true;
}

static void hash_group(void *batch, size_t group)
{
    leaf_batch_hash(batch, group);
}

static bool refer_to(const struct file_import *import, const struct file_leaf *leaf,
                     struct error *error)
{
    struct leaf_record record =
        leaf_record_of(&leaf->imported.cid, leaf->block,
                       view_of(leaf->data.data, leaf->data.length), leaf->offset);
    record.path = import->file.path;
    record.device = import->file.device;
    record.inode = import->file.inode;
    record.is_hint = import->only_hints;
    return client_refer(import->referrer, &record, error);
}

// They must arrive before the blocks.
static bool send_hints(const struct file_import *import, const struct leaf_batch *batch,
                       struct error *error)
{
    bool has_any = false;
    for (const struct file_leaf *leaf = batch->leaves; leaf < batch->leaves + batch->count;
         leaf++) {
        const bool is_due =
            import->file.path.length > 0 && reflink_is_worthwhile(leaf->offset, leaf->data.length);
        if (is_due && !refer_to(import, leaf, error))
            return false;
        has_any |= is_due;
    }
    return !has_any || client_flush(import->referrer, error);
}

static bool store_leaf(const struct file_import *import, struct importer *importer,
                       const struct file_leaf *leaf, struct error *error)
{
    struct view known;
    if (import->referrer == NULL || import->only_hints ||
        cid_known_data(&leaf->imported.cid, &known))
        return import_emit(importer, &leaf->imported.cid, leaf->block, error);
    importer->block_count++;
    return refer_to(import, leaf, error);
}

static bool store_batch(const struct file_import *import, struct file_builder *builder,
                        const struct leaf_batch *batch, struct error *error)
{
    if (import->only_hints && !send_hints(import, batch, error))
        return false;
    for (const struct file_leaf *leaf = batch->leaves; leaf < batch->leaves + batch->count; leaf++)
        if (!store_leaf(import, builder->importer, leaf, error))
            return false;
    return file_builder_add(builder, batch, error);
}

// While a batch is hashed, the one before is stored, and the one after is read in its place.
static bool import_batches(struct file_import *import, struct file_builder *builder,
                           struct local_file *file, struct error *error)
{
    for (size_t turn = 0;; turn++) {
        struct leaf_batch *batch = &import->batches[turn % 2];
        struct leaf_batch *other = &import->batches[(turn + 1) % 2];
        parallel_for_start(&import->threads, hash_group, batch, leaf_batch_group_count(batch),
                           batch->count > 1 ? batch->bytes : 0);
        bool went_on = turn == 0 || store_batch(import, builder, other, error);
        if (went_on && !batch->is_last) {
            leaf_batch_follow(other, batch);
            went_on = read_batch(other, file, error);
        }
        parallel_for_finish(&import->threads);
        if (!went_on || batch->is_last)
            return went_on && store_batch(import, builder, batch, error);
    }
}

// The kernel knows the path, whatever symlinks led to the file.
static bool locate(struct file_import *import, const struct local_file *file,
                   char path[static PATH_MAX], struct error *error)
{
    char link[sizeof "/proc/self/fd/2147483647"];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);
    const ssize_t length = readlink(link, path, PATH_MAX);
    if (length < 0)
        return FAIL_ERRNO(error, STATUS_USAGE, "--nocopy needs its absolute path");
    import->file = (struct leaf_record){ .path = view_of(path, (size_t)length),
                                         .device = file->status.st_dev,
                                         .inode = file->status.st_ino };
    return true;
}

bool import_file(struct file_import *import, struct importer *importer, struct local_file *file,
                 struct unixfs_metadata metadata, struct imported *result, struct error *error)
{
    char path[PATH_MAX];
    if (import->referrer != NULL && !locate(import, file, path, error) && !import->only_hints)
        return false;
    struct file_builder builder = { .importer = importer };
    leaf_batch_start(import->batches, &importer->profile, metadata);
    const bool imported =
        read_batch(import->batches, file, error) && import_batches(import, &builder, file, error);
    import->file.path = view_of(NULL, 0);
    *result = builder.root;
    file_builder_fini(&builder);
    return imported;
}
