#include "blockstore/store/index.h"

#include "blockstore/store/fault_hooks.h"
#include "blockstore/store/residency.h"
#include "runtime/base/log.h"

#include <fcntl.h>
#include <lmdb.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAP_HEADROOM_BYTES = 64 << 20, // more than any one transaction adds
    RESERVE_STEP_BYTES = 256 << 10,
    RESERVE_MAX_BYTES = 16 << 20,
    // No lock file: a write never reuses the pages of the commit before it, which is all that the
    // one reader ever looks at.
    OPEN_FLAGS = MDB_NOSUBDIR | MDB_NORDAHEAD | MDB_NOLOCK,
};

static const char *const table_names[INDEX_TABLE_COUNT] = {
    "totals", "blocks", "inline", "cache",    "holds", "lost",
    "claims", "pins",   "names",  "segments", "freed", "records",
};

struct txn {
    struct index *index;
    MDB_txn *handle;
    int failure;
};

struct index {
    MDB_env *env;
    MDB_dbi tables[INDEX_TABLE_COUNT];
    struct fault_hooks *hooks;
    struct txn snapshot, writing;
    struct residency residency;
    uint64_t used_bytes, reserved_bytes;
    bool is_in_doubt;
};

static bool check(int result, struct error *error)
{
    if (result == MDB_MAP_FULL || result == ENOMEM)
        return FAIL(error, STATUS_STORAGE, "no memory or address space for it (see ulimit -v)");
    if (result == MDB_PANIC)
        return FAIL(error, STATUS_STORAGE, "an earlier disk error needs a restart of blockfetch");
    return result == 0 || FAIL(error, STATUS_STORAGE, "%s", mdb_strerror(result));
}

static MDB_val value_of(struct view view)
{
    return (MDB_val){ view.length, (void *)view.data };
}

static size_t map_bytes_for(uint64_t used_bytes)
{
    return (used_bytes + used_bytes / 8) / MIB * MIB + 2 * (size_t)MAP_HEADROOM_BYTES;
}

static int open_tables(struct index *index, bool creating)
{
    MDB_txn *txn = NULL;
    int result = mdb_txn_begin(index->env, NULL, creating ? 0 : MDB_RDONLY, &txn);
    for (size_t i = 0; result == 0 && i < INDEX_TABLE_COUNT; i++)
        result = mdb_dbi_open(txn, table_names[i], creating ? MDB_CREATE : 0, &index->tables[i]);
    if (result == 0)
        return mdb_txn_commit(txn);
    mdb_txn_abort(txn);
    return result;
}

static int open_env(struct index *index, const char *path, uint64_t file_bytes, unsigned flags)
{
    int result = mdb_env_create(&index->env);
    if (result == 0)
        result = mdb_env_set_maxdbs(index->env, INDEX_TABLE_COUNT);
    if (result == 0)
        result = mdb_env_set_mapsize(index->env, map_bytes_for(file_bytes));
    if (result == 0)
        result = mdb_env_open(index->env, path, OPEN_FLAGS | flags, 0600);
    return result;
}

static int descriptor_of(const struct index *index)
{
    int fd = -1;
    mdb_env_get_fd(index->env, &fd);
    return fd;
}

static uint64_t measure(const struct index *index)
{
    MDB_envinfo info;
    MDB_stat stat;
    mdb_env_info(index->env, &info);
    mdb_env_stat(index->env, &stat);
    return (info.me_last_pgno + 1) * stat.ms_psize;
}

bool index_create(const char *path, struct error *error)
{
    struct index index = { 0 };
    int result = open_env(&index, path, 0, MDB_NOSYNC);
    if (result == 0)
        result = open_tables(&index, true);
    if (result == 0)
        result = mdb_env_sync(index.env, 1);
    mdb_env_close(index.env);
    return check(result, error) || FAIL_WITHIN(error, "create %s", path);
}

static bool open_existing(struct index *index, const char *path, struct error *error)
{
    // LMDB would start an absent or empty file afresh, and read past the end of a short one.
    struct stat file;
    if (stat(path, &file) != 0)
        return check(errno, error);
    if (file.st_size == 0)
        return FAIL(error, STATUS_STORAGE, "it is empty");
    if (!check(open_env(index, path, (uint64_t)file.st_size, 0), error))
        return false;
    index->used_bytes = measure(index);
    // A healthy file may lack a few last pages, which a transaction took and freed unwritten.
    if (index->used_bytes > (uint64_t)file.st_size + MIN(index->used_bytes / 4, RESERVE_MAX_BYTES))
        return FAIL(error, STATUS_STORAGE, "it is cut short");
    return check(fcntl(descriptor_of(index), F_SETFD, FD_CLOEXEC) == 0 ? 0 : errno, error) &&
           check(open_tables(index, false), error) &&
           check(mdb_txn_begin(index->env, NULL, MDB_RDONLY, &index->snapshot.handle), error);
}

// The residency check finds the map from any address within it.
static void watch_map(struct index *index)
{
    struct index_key first = { 0 };
    struct view value;
    if (txn_next(&index->snapshot, INDEX_TOTALS, &first, &value))
        residency_watch(&index->residency, value.data, index->used_bytes);
}

struct index *index_open(const char *path, struct fault_hooks *hooks, struct error *error)
{
    struct index *index = NEW(struct index);
    index->hooks = hooks;
    index->snapshot.index = index;
    if (!open_existing(index, path, error)) {
        error_prefix(error, "open %s", path);
        index_close(index);
        return NULL;
    }
    watch_map(index);
    return index;
}

void index_close(struct index *index)
{
    residency_forget(&index->residency);
    mdb_txn_abort(index->snapshot.handle);
    mdb_env_close(index->env);
    free(index);
}

struct txn *index_snapshot(struct index *index)
{
    return &index->snapshot;
}

// LMDB is left with no map at all if the new one fails, so the address space is tried first.
static void grow_map(struct index *index)
{
    MDB_envinfo info;
    mdb_env_info(index->env, &info);
    if (index->used_bytes + MAP_HEADROOM_BYTES <= info.me_mapsize)
        return;
    const size_t wanted = map_bytes_for(index->used_bytes);
    const size_t extra = wanted - info.me_mapsize + MAP_HEADROOM_BYTES;
    void *trial = mmap(NULL, extra, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        return;
    munmap(trial, extra);
    residency_forget(&index->residency);
    if (mdb_env_set_mapsize(index->env, wanted) != 0) {
        log_error("no address space is left for the store's index");
        _exit(STATUS_STORAGE); // like any failed allocation; all that was reported is committed
    }
}

void index_refresh(struct index *index)
{
    mdb_txn_reset(index->snapshot.handle);
    index->used_bytes = measure(index);
    grow_map(index);
    index->snapshot.failure = mdb_txn_renew(index->snapshot.handle);
    watch_map(index);
}

uint64_t index_bytes(const struct index *index)
{
    return index->used_bytes;
}

bool index_is_in_doubt(const struct index *index)
{
    return index->is_in_doubt;
}

struct txn *index_begin(struct index *index)
{
    struct txn *txn = &index->writing;
    *txn = (struct txn){ .index = index };
    txn->failure = mdb_txn_begin(index->env, NULL, 0, &txn->handle);
    return txn;
}

static uint64_t live_bytes(const struct txn *txn)
{
    uint64_t bytes = 0;
    MDB_stat stat;
    for (size_t i = 0; i < INDEX_TABLE_COUNT; i++) {
        if (mdb_stat(txn->handle, txn->index->tables[i], &stat) == 0)
            bytes += (stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) *
                     stat.ms_psize;
    }
    return bytes;
}

// Removing needs room because it copies pages, and LMDB reuses the old ones two commits later. The
// reserve is the file's free pages, and space allocated past its end, where segments cannot take
// it.
void txn_reserve(struct txn *txn, uint64_t added_bytes)
{
    struct index *index = txn->index;
    if (txn->failure != 0)
        return;
    const uint64_t used = index->used_bytes;
    const uint64_t live = live_bytes(txn);
    const uint64_t needed =
        live + added_bytes + MIN(2 * live, RESERVE_MAX_BYTES) + RESERVE_STEP_BYTES;
    if (needed <= MAX(used, index->reserved_bytes))
        return;
    const uint64_t length = needed + RESERVE_STEP_BYTES - used;
    if ((hooks_allow(index->hooks, DISK_RESERVE_INDEX, 0, 0) &&
         fallocate(descriptor_of(index), FALLOC_FL_KEEP_SIZE, (off_t)used, (off_t)length) == 0) ||
        errno == EOPNOTSUPP)
        index->reserved_bytes = used + length;
    else
        txn->failure = errno;
}

bool txn_commit(struct txn *txn, struct error *error)
{
    struct index *index = txn->index;
    if (txn->failure == 0 && !hooks_allow(index->hooks, DISK_COMMIT_INDEX, 0, 0))
        txn->failure = errno;
    if (txn->failure == 0)
        txn->failure = mdb_txn_commit(txn->handle);
    else
        mdb_txn_abort(txn->handle);
    if (txn->failure == 0)
        return true;

    MDB_txn *probe = NULL;
    index->is_in_doubt = mdb_txn_begin(index->env, NULL, MDB_RDONLY, &probe) == MDB_PANIC;
    mdb_txn_abort(probe);
    return check(txn->failure, error) || FAIL_WITHIN(error, "write the store's index");
}

bool txn_check(const struct txn *txn, struct error *error)
{
    return check(txn->failure, error) || FAIL_WITHIN(error, "read the store's index");
}

static bool is_usable(struct txn *txn)
{
    residency_count_access(&txn->index->residency);
    return txn->failure == 0;
}

static bool note(struct txn *txn, int result)
{
    if (result != MDB_NOTFOUND)
        txn->failure = result;
    return result == 0;
}

bool txn_get(struct txn *txn, enum index_table table, struct index_key key, struct view *value)
{
    MDB_val name = value_of(key_view(&key));
    MDB_val found;
    if (key.length == 0 || !is_usable(txn) ||
        !note(txn, mdb_get(txn->handle, txn->index->tables[table], &name, &found)))
        return false;
    *value = view_of(found.mv_data, found.mv_size);
    return true;
}

bool txn_has(struct txn *txn, enum index_table table, struct index_key key)
{
    struct view value;
    return txn_get(txn, table, key, &value);
}

bool txn_load(struct txn *txn, enum index_table table, struct index_key key, void *record,
              size_t size)
{
    struct view value;
    return txn_get(txn, table, key, &value) && record_decode(value, record, size);
}

bool txn_next(struct txn *txn, enum index_table table, struct index_key *key, struct view *value)
{
    MDB_cursor *cursor = NULL;
    if (!is_usable(txn) ||
        !note(txn, mdb_cursor_open(txn->handle, txn->index->tables[table], &cursor)))
        return false;
    MDB_val name = value_of(key_view(key));
    MDB_val found;
    int result = mdb_cursor_get(cursor, &name, &found, key->length > 0 ? MDB_SET_RANGE : MDB_FIRST);
    // Only the key itself is passed over, unless damage has put keys out of order.
    while (result == 0 && view_compare(view_of(name.mv_data, MIN(name.mv_size, KEY_MAX_BYTES)),
                                       key_view(key)) <= 0)
        result = mdb_cursor_get(cursor, &name, &found, MDB_NEXT);
    mdb_cursor_close(cursor);
    if (!note(txn, result))
        return false;
    *key = key_of(view_of(name.mv_data, name.mv_size));
    *value = view_of(found.mv_data, found.mv_size);
    return true;
}

void txn_put(struct txn *txn, enum index_table table, struct index_key key, struct view value)
{
    MDB_val name = value_of(key_view(&key));
    MDB_val data = value_of(value);
    // Their keys only ever grow, and appending fills pages instead of splitting them in half.
    const unsigned flags = table == INDEX_INLINE || table == INDEX_CACHE ? MDB_APPEND : 0;
    if (!is_usable(txn))
        return;
    int result = mdb_put(txn->handle, txn->index->tables[table], &name, &data, flags);
    if (result == MDB_KEYEXIST) // damage has made the last key too large
        result = mdb_put(txn->handle, txn->index->tables[table], &name, &data, 0);
    note(txn, result);
}

void txn_delete(struct txn *txn, enum index_table table, struct index_key key)
{
    MDB_val name = value_of(key_view(&key));
    if (key.length > 0 && is_usable(txn))
        note(txn, mdb_del(txn->handle, txn->index->tables[table], &name, NULL));
}

void txn_clear(struct txn *txn, enum index_table table)
{
    struct index_key first = { 0 };
    struct view value;
    if (txn_next(txn, table, &first, &value))
        note(txn, mdb_drop(txn->handle, txn->index->tables[table], 0));
}
