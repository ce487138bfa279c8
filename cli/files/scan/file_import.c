#include "cli/files/scan/file_import.h"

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

static void hash_leaf(void *batch, size_t index)
{
    leaf_batch_hash(batch, index);
}

static bool store_leaf(const struct file_import *import, struct importer *importer,
                       const struct file_leaf *leaf, struct error *error)
{
    const struct cid *cid = &leaf->imported.cid;
    struct view known;
    if (import->referrer == NULL || cid_known_data(cid, &known))
        return import_emit(importer, cid, leaf->block, error);
    struct leaf_record record =
        leaf_record_of(cid, leaf->block, view_of(leaf->data.data, leaf->data.length), leaf->offset);
    record.path = import->file.path;
    record.device = import->file.device;
    record.inode = import->file.inode;
    importer->block_count++;
    return client_refer(import->referrer, &record, error);
}

static bool store_batch(const struct file_import *import, struct file_builder *builder,
                        const struct leaf_batch *batch, struct error *error)
{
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
        parallel_for_start(&import->threads, hash_leaf, batch, batch->count,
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
    if (import->referrer != NULL && !locate(import, file, path, error))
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
