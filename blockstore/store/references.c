#include "blockstore/store/references.h"

bool references_next(struct txn *txn, struct view multihash, struct index_key *key,
                     struct reference_record *reference)
{
    struct view value;
    return txn_next(txn, INDEX_REFERENCES, key, &value) &&
           view_starts_with(key_view(key), multihash) && reference_decode(value, reference);
}

bool references_exist(struct txn *txn, struct view multihash)
{
    struct index_key key = key_of(multihash);
    struct reference_record reference;
    return references_next(txn, multihash, &key, &reference);
}

bool references_load(struct txn *txn, struct index_key key, struct reference_record *reference)
{
    struct view value;
    return txn_get(txn, INDEX_REFERENCES, key, &value) && reference_decode(value, reference);
}

bool reference_is_held(struct index_key key)
{
    const size_t width = sizeof(uint64_t);
    return key_number(view_of(key.bytes + key.length - width, width), NULL) < FIRST_OUTPUT;
}

static struct view load_file(struct txn *txn, uint64_t file, uint64_t *references)
{
    struct view path = view_of("", 0);
    *references = 0;
    return txn_get(txn, INDEX_FILES, key_of_number(file), &path) &&
                   view_take_varint(&path, references)
               ? path
               : view_of("", 0);
}

struct view references_path(struct txn *txn, uint64_t file)
{
    uint64_t references = 0;
    return load_file(txn, file, &references);
}

// Only a file that has no reference yet needs its path.
static void count_in_file(struct txn *txn, uint64_t file, int change, struct view path)
{
    uint64_t references = 0;
    const struct view known_path = load_file(txn, file, &references);
    if (references <= 1 && change < 0) {
        txn_delete(txn, INDEX_FILES, key_of_number(file));
        return;
    }
    struct buffer record = { 0 };
    buffer_append_varint(&record, references + (uint64_t)change);
    buffer_append(&record, references > 0 ? known_path : path);
    txn_put(txn, INDEX_FILES, key_of_number(file), buffer_view(&record));
    buffer_fini(&record);
}

static void remove_at(struct txn *txn, struct index_key key,
                      const struct reference_record *reference)
{
    txn_delete(txn, INDEX_REFERENCES, key);
    count_in_file(txn, reference->file, -1, view_of("", 0));
}

// The first output stays until it is found to have changed, or its file is written again.
static struct index_key key_for_output(struct txn *txn, struct view multihash, struct view path)
{
    struct reference_record first;
    const struct index_key key = key_of_reference(multihash, FIRST_OUTPUT);
    return !references_load(txn, key, &first) || view_equal(references_path(txn, first.file), path)
               ? key
               : key_of_reference(multihash, LATEST_OUTPUT);
}

void references_add(struct txn *txn, struct view multihash, uint64_t hold_set,
                    const struct reference_record *reference, struct view path)
{
    const struct index_key key = hold_set != 0 ? key_of_reference(multihash, hold_set)
                                               : key_for_output(txn, multihash, path);
    struct reference_record old;
    const bool replaces = references_load(txn, key, &old);
    if (replaces && old.offset == reference->offset &&
        view_equal(references_path(txn, old.file), path))
        return;
    count_in_file(txn, reference->file, 1, path);
    if (replaces)
        count_in_file(txn, old.file, -1, path);
    txn_put(txn, INDEX_REFERENCES, key, reference_encode(reference));
}

void references_drop(struct txn *txn, struct index_key key,
                     const struct reference_record *reference)
{
    struct reference_record now;
    if (references_load(txn, key, &now) &&
        view_equal(reference_encode(&now), reference_encode(reference)))
        remove_at(txn, key, &now);
}

void references_release(struct txn *txn, struct view multihash, uint64_t hold_set,
                        bool becomes_output)
{
    const struct index_key key = key_of_reference(multihash, hold_set);
    struct reference_record reference;
    if (!references_load(txn, key, &reference))
        return;
    if (becomes_output) {
        struct blob *path = blob_copy(references_path(txn, reference.file));
        references_add(txn, multihash, 0, &reference, blob_view(path));
        blob_release(path);
    }
    remove_at(txn, key, &reference);
}

void references_remove_all(struct txn *txn, struct view multihash)
{
    struct reference_record reference;
    for (struct index_key key = key_of(multihash);
         references_next(txn, multihash, &key, &reference);)
        remove_at(txn, key, &reference);
}
