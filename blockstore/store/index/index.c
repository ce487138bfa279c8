// LMDB's environment: opening it, the size of its map, and commits.
#include "blockstore/store/index/index_state.h"

#include "runtime/base/log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAP_HEADROOM_BYTES = 64 << 20, // more than any one transaction adds
    RESERVE_STEP_BYTES = 64 << 10,
    RESERVE_MAX_BYTES = 16 << 20,
    // Only a scan shows that records are gone. This much of one does not slow a start.
    SCANNED_TABLE_MAX_BYTES = 128 << 10,
    // No lock file: a write never reuses the pages of the commit before it, which is all that the
    // one reader ever looks at.
    OPEN_FLAGS = MDB_NOSUBDIR | MDB_NORDAHEAD | MDB_NOLOCK,
};

static const char *const table_names[LMDB_TABLE_COUNT] = {
    "totals", "blocks",   "inline", "cache",   "holds",      "lost",  "claims",          "pins",
    "names",  "segments", "freed",  "records", "references", "files", "reference_cache", "summary",
};

static const unsigned flags_of_mode[] = {
    // A power cut may undo the last commit, but nothing more, and the journal has that one.
    [INDEX_WRITABLE] = MDB_NOMETASYNC,
    [INDEX_READ_ONLY] = MDB_RDONLY,
    [INDEX_DRAFT] = MDB_NOSYNC,
    [INDEX_FORMAT_1] = MDB_RDONLY,
};

bool index_check_result(int result, struct error *error)
{
    if (result == MDB_MAP_FULL || result == ENOMEM)
        return FAIL(error, STATUS_STORAGE, "no memory or address space for it (see ulimit -v)");
    if (result == MDB_PANIC)
        return FAIL(error, STATUS_STORAGE, "an earlier disk error needs a restart of blockfetch");
    return result == 0 || FAIL(error, STATUS_STORAGE, "%s", mdb_strerror(result));
}

int index_vet_result(const struct index *index, int result)
{
    const bool is_of_lmdb = result >= MDB_KEYEXIST && result <= MDB_LAST_ERRCODE;
    if (is_of_lmdb && result != MDB_MAP_FULL && result != MDB_PANIC)
        damage_exit(index->options.damage);
    return result;
}

static size_t map_bytes_for(uint64_t used_bytes)
{
    return (used_bytes + used_bytes / 8) / MIB * MIB + 2 * (size_t)MAP_HEADROOM_BYTES;
}

static bool has_address_space(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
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

static void on_lmdb_assertion(MDB_env *env, const char *message)
{
    (void)message;
    damage_exit(mdb_env_get_userctx(env));
}

// These three return LMDB's result.

static int open_env(struct index *index, uint64_t file_bytes)
{
    const struct index_options *options = &index->options;
    int result = mdb_env_create(&index->env);
    if (result != 0)
        return result;
    mdb_env_set_userctx(index->env, (void *)options->damage);
    mdb_env_set_assert(index->env, on_lmdb_assertion);
    mdb_env_set_maxdbs(index->env, LMDB_TABLE_COUNT);
    mdb_env_set_mapsize(index->env, map_bytes_for(file_bytes));
    result =
        mdb_env_open(index->env, options->path, OPEN_FLAGS | flags_of_mode[options->mode], 0600);
    if (result != 0)
        return result;
    index->used_bytes = measure(index);
    return fcntl(descriptor_of(index), F_SETFD, FD_CLOEXEC) == 0 ? 0 : errno;
}

static int open_tables(struct index *index)
{
    const bool is_new = index->options.mode == INDEX_DRAFT;
    const size_t count =
        index->options.mode == INDEX_FORMAT_1 ? INDEX_RECORDS + 1 : LMDB_TABLE_COUNT;
    struct txn txn;
    txn_begin(&txn, index, is_new ? 0 : MDB_RDONLY);
    for (size_t i = 0; txn.failure == 0 && i < count; i++)
        txn.failure =
            mdb_dbi_open(txn.handle, table_names[i], is_new ? MDB_CREATE : 0, &index->tables[i]);
    if (is_new)
        txn_store_summary(&txn);
    txn_close_cursors(&txn);
    if (txn.failure == 0)
        return mdb_txn_commit(txn.handle);
    txn_abort(&txn);
    return txn.failure;
}

static int open_file(struct index *index)
{
    // LMDB would start an absent or empty file afresh, and read past the end of a short one.
    struct stat file = { 0 };
    if (index->options.mode == INDEX_DRAFT)
        unlink(index->options.path);
    else if (stat(index->options.path, &file) != 0 && errno != ENOENT)
        return errno;
    else if (file.st_size == 0)
        return MDB_INVALID;
    int result = open_env(index, (uint64_t)file.st_size);
    if (result == ENOMEM) {
        mdb_env_close(index->env);
        index->env = NULL;
        result = open_env(index, (uint64_t)file.st_size);
    }
    // LMDB maps as much as the file's header claims, so that fails each time if the header is
    // wrong.
    if (result == EINVAL ||
        (result == ENOMEM && has_address_space(map_bytes_for((uint64_t)file.st_size))))
        return MDB_INVALID;
    // A healthy file may lack a few last pages, which a transaction took and freed unwritten.
    if (result == 0 && file.st_size > 0 &&
        index->used_bytes > (uint64_t)file.st_size + MIN(index->used_bytes / 4, RESERVE_MAX_BYTES))
        return MDB_INVALID;
    return result != 0 ? result : open_tables(index);
}

static bool load(struct index *index, struct error *error)
{
    struct txn *snapshot = &index->snapshot;
    txn_begin(snapshot, index, MDB_RDONLY);
    if (index->options.mode == INDEX_DRAFT || index->options.mode == INDEX_FORMAT_1)
        return txn_check(snapshot, error);
    txn_load_summary(snapshot, &index->summary);
    snapshot->summary = index->summary;
    for (enum index_table table = 0; table < INDEX_TABLE_COUNT; table++) {
        if (txn_table_bytes(snapshot, table) <= SCANNED_TABLE_MAX_BYTES)
            txn_scan(snapshot, table, NULL, NULL);
    }
    return txn_check(snapshot, error) &&
           (index->options.journal_path == NULL || redo_catch_up(index, error));
}

struct index *index_open(const struct index_options *options, struct error *error)
{
    struct index *index = NEW(struct index);
    index->options = *options;
    index->journal = (struct journal){ .disk = options->disk, .fd = -1 };
    damage_watch(options->damage);
    const int result = index_vet_result(index, open_file(index));
    damage_watch(NULL);
    if ((index_check_result(result, error) || FAIL_WITHIN(error, "open %s", options->path)) &&
        load(index, error))
        return index;
    index_close(index);
    return NULL;
}

void index_close(struct index *index)
{
    if (index == NULL)
        return;
    txn_abort(&index->snapshot);
    journal_close(&index->journal);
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
    const size_t wanted = map_bytes_for(index->used_bytes);
    if (index->used_bytes + MAP_HEADROOM_BYTES <= info.me_mapsize ||
        !has_address_space(wanted - info.me_mapsize + MAP_HEADROOM_BYTES))
        return;
    if (mdb_env_set_mapsize(index->env, wanted) != 0) {
        log_error("no address space is left for the store's index");
        _exit(STATUS_STORAGE); // like any failed allocation; all that was reported is committed
    }
}

void index_refresh(struct index *index)
{
    txn_close_cursors(&index->snapshot);
    mdb_txn_reset(index->snapshot.handle);
    index->used_bytes = measure(index);
    grow_map(index);
    index->snapshot.failure = mdb_txn_renew(index->snapshot.handle);
}

uint64_t index_bytes(const struct index *index)
{
    return index->used_bytes;
}

uint64_t index_journal_bytes(const struct index *index)
{
    return index->journal_bytes;
}

bool index_is_in_doubt(const struct index *index)
{
    return index->is_in_doubt;
}

bool index_is_behind_journal(const struct index *index)
{
    return index->is_behind_journal;
}

bool index_lacks_journal(const struct index *index)
{
    return index->journal.fd < 0;
}

struct txn *index_begin(struct index *index)
{
    if (index->options.mode == INDEX_WRITABLE)
        redo_rewrite_journal_if_due(index);
    txn_begin(&index->writing, index, 0);
    return &index->writing;
}

// Removing needs room because it copies pages, and LMDB reuses the old ones two commits later. The
// reserve is the file's free pages, and space allocated past its end, where segments cannot take
// it.
void txn_reserve(struct txn *txn, uint64_t added_bytes)
{
    struct index *index = txn->index;
    const uint64_t used = index->used_bytes;
    uint64_t live = 0;
    for (size_t i = 0; i < LMDB_TABLE_COUNT; i++)
        live += txn_table_bytes(txn, i);
    const uint64_t needed =
        live + added_bytes + MIN(2 * live, RESERVE_MAX_BYTES) + RESERVE_STEP_BYTES;
    txn->is_growth = true;
    if (txn->failure != 0 || needed <= MAX(used, index->reserved_bytes))
        return;
    const uint64_t length = needed + RESERVE_STEP_BYTES - used;
    if ((disk_allows(index->options.disk, DISK_RESERVE_INDEX, 0, 0) &&
         fallocate(descriptor_of(index), FALLOC_FL_KEEP_SIZE, (off_t)used, (off_t)length) == 0) ||
        errno == EOPNOTSUPP)
        index->reserved_bytes = used + length;
    else
        txn->failure = errno;
}

bool txn_commit_to_lmdb(struct txn *txn, struct error *error)
{
    struct index *index = txn->index;
    txn_store_summary(txn);
    txn_close_cursors(txn);
    if (txn->failure == 0 && !disk_allows(index->options.disk, DISK_COMMIT_INDEX, 0, 0))
        txn->failure = errno;
    if (txn->failure == 0) {
        damage_watch(index->options.damage);
        txn->failure = index_vet_result(index, mdb_txn_commit(txn->handle));
        damage_watch(NULL);
        txn->handle = NULL;
    }
    txn_abort(txn);
    if (txn->failure == 0) {
        index->summary = txn->summary;
        return true;
    }
    MDB_txn *probe = NULL;
    index->is_in_doubt |= mdb_txn_begin(index->env, NULL, MDB_RDONLY, &probe) == MDB_PANIC;
    mdb_txn_abort(probe);
    return index_check_result(txn->failure, error) || FAIL_WITHIN(error, "write the store's index");
}

// On a full disk, what only removes goes on without a journal, and gains its space.
static void write_journal(struct txn *txn)
{
    struct index *index = txn->index;
    struct journal *journal = &index->journal;
    if (journal->fd >= 0 && !journal_append(journal, buffer_view(&txn->records))) {
        if (!txn->is_growth && (errno == ENOSPC || errno == EDQUOT))
            redo_remove_journal(index, errno);
        else
            txn->failure = errno;
    }
    if (journal->fd < 0 && txn->is_growth)
        txn->failure = index->journal_failure;
    txn->summary.journal_position =
        journal->fd >= 0 ? journal_position(journal) : txn->summary.journal_position + 1;
}

bool txn_commit(struct txn *txn, struct error *error)
{
    struct index *index = txn->index;
    struct journal *journal = &index->journal;
    if (txn->failure == 0 && txn->records.length == 0) {
        txn_abort(txn);
        return true;
    }
    if (index->options.mode == INDEX_DRAFT)
        return txn_commit_to_lmdb(txn, error);
    const uint64_t journal_end = journal->end;
    if (txn->failure == 0)
        write_journal(txn);
    if (!txn_commit_to_lmdb(txn, error)) {
        journal->end = journal_end;
        index->is_in_doubt |= journal->fd >= 0 && !journal_cut(journal);
        return false;
    }
    if (journal->fd >= 0)
        index->journal_bytes = journal->end;
    else if (mdb_env_sync(index->env, 1) != 0)
        index->is_in_doubt = true;
    return !index->is_in_doubt || journal->fd >= 0 || index_check_result(MDB_PANIC, error);
}

bool txn_check(const struct txn *txn, struct error *error)
{
    return index_check_result(txn->failure, error) || FAIL_WITHIN(error, "read the store's index");
}
