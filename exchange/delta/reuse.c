#include "exchange/delta/reuse.h"

#include "blockstore/unixfs/node.h"
#include "exchange/delta/file_parts.h"
#include "exchange/delta/hashes.h"
#include "exchange/delta/query.h"
#include "exchange/delta/same_size.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_GUESSES = 6,
    MAX_IDLE_FILES = 256,
    MAX_FALSE_BLOCKS = 3, // beyond what collisions explain; then no more pieces are asked for
    // Of a file's leaves that are asked for and not yet placed. One that was needless costs its
    // whole size, but only 200 bytes if it comes as an outline.
    FIRST_WINDOW = 1,
    FIRST_FAR_WINDOW = 24,
    OUTLINE_WINDOW = 96,
    // For the index, and the blocks that are being rebuilt, which take about twice their size.
    MEMORY_BYTES = 56 << 20,
    COLD_BYTES = 2 << 20,    // after so many in a row that are all new, wants pass freely
    TAIL_BYTES = 8 << 10,    // of a whole leaf, searched for anchors
    DISK_TIMEOUT_MS = 10000, // with a disk that gives nothing
    // Wants wait until this much is indexed. More is read in the background, slowly enough to cost
    // a fast link nothing.
    UNRELATED_INDEX_BYTES = 8 << 20,
    // Until something matches. More would lie beyond that part, and be taken for new.
    MAX_UNJUDGED_BYTES = 6 << 20,
    RELATED_INDEX_GIB = 4,
    RELATED_INDEX_RATIO = 100, // to what has been asked of the network
    BACKGROUND_INDEX_BYTES_PER_MS = 32 << 10,
};

struct reuse_file {
    struct table_entry entry;
    struct link in_busy;
    uint64_t number;
    size_t want_count;
    struct list waiting;
    size_t unplaced, window;
    int64_t shift; // a position in the old data less an offset in the file, or NO_POSITION
    uint64_t shift_offset;
};

struct reuse_want {
    struct table_entry entry, in_offers;
    struct link link;
    struct reuse *reuse;
    struct reuse_file *file;
    struct cid cid;
    struct file_part part;
    size_t max_bytes;
    struct same_size_search search;
    int64_t guessed; // the last position that was
    struct guess *guess;
    bool is_offered, is_unplaced;
    bool is_judged; // as placed, or as new
};

struct guess {
    struct old_read read;
    struct reuse_want *want; // NULL once that has ended
    struct sized_file *sized_file;
    struct cid_prefix prefix;
    enum unixfs_type type;
    struct blob *room;
    struct view data;
    struct cid cid;
};

struct reuse {
    struct reuse_options options;
    struct reuse_events events;
    void *context;
    struct task task;
    struct timer disk_timeout;
    enum { REUSE_UNSTARTED, REUSE_LISTING, REUSE_READY } stage;
    bool is_disk_stuck, has_outlines, has_far_source;
    uint64_t started_ms, seen_index_bytes;

    struct old_index index;
    struct same_size sizes;
    struct file_parts parts;
    struct table wants, files;
    struct list busy_files, guesses;
    uint64_t newest_file; // of those with several leaves
    enum unixfs_type leaf_type;
    uint64_t asked_bytes, offered_bytes, unplaced_bytes, new_bytes, reused_bytes;
    uint64_t rebuilt_count, false_count;
};

static struct reuse_file *file_for(struct reuse *reuse, uint64_t number)
{
    struct reuse_file *file =
        TABLE_FIND(&reuse->files, view_of(&number, sizeof number), struct reuse_file, entry);
    if (file != NULL)
        return file;
    file = NEW(struct reuse_file);
    *file = (struct reuse_file){ .number = number, .window = FIRST_WINDOW, .shift = NO_POSITION };
    table_add(&reuse->files, &file->entry, view_of(&file->number, sizeof file->number));
    return file;
}

static void file_free(struct reuse *reuse, struct reuse_file *file)
{
    list_remove(&file->in_busy);
    table_remove(&reuse->files, &file->entry);
    free(file);
}

static void make_busy(struct reuse *reuse, struct reuse_file *file)
{
    if (file->in_busy.list == NULL)
        list_append(&reuse->busy_files, &file->in_busy);
    task_wake(&reuse->task);
}

static void end_unplaced(struct reuse_want *want)
{
    want->file->unplaced -= want->is_unplaced;
    want->reuse->unplaced_bytes -= want->is_unplaced ? want->max_bytes : 0;
    want->is_unplaced = false;
    task_wake(&want->reuse->task);
}

// Its file stays until the next step, or beyond if more of it is to come.
static void want_free(struct reuse_want *want)
{
    struct reuse *reuse = want->reuse;
    end_unplaced(want);
    if (want->guess != NULL)
        want->guess->want = NULL;
    if (want->is_offered) {
        table_remove(reuse->options.offers, &want->in_offers);
        reuse->offered_bytes -= want->max_bytes;
    }
    want->file->want_count--;
    make_busy(reuse, want->file);
    list_remove(&want->link);
    table_remove(&reuse->wants, &want->entry);
    free(want);
}

// The leaf, or its end at least, lies as if its body started there.
static void place(struct reuse_want *want, int64_t position)
{
    struct reuse_file *file = want->file;
    want->is_judged = want->reuse->options.is_related = true;
    want->reuse->new_bytes = 0;
    // A late answer changes nothing, unless the wants have gone back too, as they do when a file's
    // inner nodes arrive out of order.
    const struct reuse_want *next = LIST_FIRST_OF(&file->waiting, struct reuse_want, link);
    if (file->shift != NO_POSITION && want->part.offset < file->shift_offset &&
        (next == NULL || next->part.offset >= file->shift_offset))
        return;
    file->shift = position - (int64_t)want->part.offset;
    file->shift_offset = want->part.offset;
}

static void note_new(struct reuse_want *want)
{
    want->reuse->new_bytes += want->is_judged ? 0 : want->max_bytes;
    want->is_judged = true;
}

static int64_t expected_position(const struct reuse_want *want)
{
    const int64_t shift = want->file->shift;
    return shift != NO_POSITION ? shift + (int64_t)want->part.offset : NO_POSITION;
}

static size_t least_window(const struct reuse *reuse)
{
    if (reuse->has_outlines && reuse->options.is_related)
        return OUTLINE_WINDOW;
    return reuse->has_far_source ? FIRST_FAR_WINDOW : FIRST_WINDOW;
}

static void note_disk_moves(struct reuse *reuse)
{
    reuse->is_disk_stuck = false;
    timer_stop(&reuse->disk_timeout);
    task_wake(&reuse->task);
}

static void hash_guess(struct pool_job *pool)
{
    struct guess *guess = CONTAINER_OF(pool, struct guess, read.job.pool);
    const struct unixfs_node leaf = { .type = guess->type,
                                      .data = guess->data,
                                      .has_file_size = true,
                                      .file_size = guess->data.length };
    struct error error;
    if (guess->prefix.codec == CODEC_DAG_PB)
        guess->data = unixfs_wrap_in_place(&leaf, guess->read.out);
    if (!cid_compute(guess->prefix, guess->data, &guess->cid, &error))
        guess->cid = (struct cid){ 0 };
}

static void end_guess(struct pool_job *pool)
{
    struct guess *guess = CONTAINER_OF(pool, struct guess, read.job.pool);
    struct reuse *reuse = owned_job_end(&guess->read.job);
    struct reuse_want *want = guess->want;
    const struct old_range range = guess->read.ranges[0];
    if (reuse != NULL)
        note_disk_moves(reuse);
    if (reuse != NULL && guess->sized_file != NULL)
        same_size_note(guess->sized_file, range.end - range.start, &guess->cid);
    if (want != NULL)
        want->guess = NULL;
    if (reuse != NULL && want != NULL && cid_equal(&guess->cid, &want->cid) &&
        guess->data.length <= BLOCK_MAX_BYTES) {
        struct block *block = block_new(&guess->cid, guess->data, guess->room);
        place(want, (int64_t)range.start);
        want->file->window = least_window(reuse);
        reuse->reused_bytes += want->part.bytes;
        want_free(want);
        reuse->events.found(reuse->context, block);
        block_release(block);
    }
    blob_release(guess->room);
    free(guess);
}

static void start_guess(struct reuse_want *want, uint64_t position, struct sized_file *sized_file)
{
    struct reuse *reuse = want->reuse;
    struct guess *guess = want->guess = NEW(struct guess);
    *guess = (struct guess){ .read = { .job = { .pool = { hash_guess, end_guess }, .owner = reuse },
                                       .ranges = { { position, position + want->part.bytes } },
                                       .range_count = 1 },
                             .want = want,
                             .sized_file = sized_file,
                             .prefix = cid_prefix_of(&want->cid),
                             .type = want->part.bytes < want->part.file_bytes ? reuse->leaf_type
                                                                              : UNIXFS_FILE,
                             .room = blob_new(want->part.bytes + 2 * UNIXFS_ENVELOPE_BYTES) };
    guess->read.out = guess->room->data + UNIXFS_ENVELOPE_BYTES;
    guess->data = view_of(guess->read.out, want->part.bytes);
    old_data_read(reuse->options.old, &guess->read, &reuse->guesses);
}

// Returns whether there is no more to guess, as things stand.
static bool guess_on(struct reuse_want *want)
{
    struct reuse *reuse = want->reuse;
    const struct old_data *old = reuse->options.old;
    const int64_t expected = expected_position(want);
    const bool is_new = expected >= 0 && expected != want->guessed && want->part.bytes > 0 &&
                        (uint64_t)expected + want->part.bytes <= old->bytes;
    if (want->guess == NULL && !is_new && want->search.is_over)
        return true;
    if (want->guess != NULL || reuse->guesses.count >= MAX_GUESSES)
        return false;
    if (is_new) {
        want->guessed = expected;
        start_guess(want, (uint64_t)expected, NULL);
        return false;
    }
    struct sized_file *file = same_size_next(&reuse->sizes, &want->search, &want->cid,
                                             want->part.file_bytes, want->part.bytes);
    if (file != NULL)
        start_guess(want, old->extents[file->extent].start, file);
    return file == NULL && want->search.is_over;
}

static uint64_t awaited_index_bytes(const struct reuse *reuse)
{
    return reuse->options.is_related
               ? RELATED_INDEX_GIB * GIB + RELATED_INDEX_RATIO * reuse->asked_bytes
               : UNRELATED_INDEX_BYTES;
}

static bool is_cold(const struct reuse *reuse)
{
    return reuse->new_bytes >= COLD_BYTES || reuse->options.old->bytes == 0;
}

static bool may_fetch(struct reuse *reuse, const struct reuse_file *file)
{
    const size_t bytes =
        2 * reuse->offered_bytes + reuse->index.slot_count * sizeof *reuse->index.slots;
    const bool is_index_ready =
        reuse->options.is_related || reuse->index.done_bytes == reuse->options.old->bytes;
    return old_index_reach(&reuse->index, awaited_index_bytes(reuse)) &&
           (!reuse->has_outlines || bytes < MEMORY_BYTES) &&
           (is_cold(reuse) || (file->unplaced < MAX(file->window, least_window(reuse)) &&
                               (is_index_ready || reuse->unplaced_bytes < MAX_UNJUDGED_BYTES)));
}

static void fetch(struct reuse_want *want)
{
    struct reuse *reuse = want->reuse;
    struct table *offers = reuse->options.offers;
    list_remove(&want->link);
    want->is_unplaced = true;
    want->file->unplaced++;
    reuse->unplaced_bytes += want->max_bytes;
    reuse->asked_bytes += want->max_bytes;
    want->is_offered = !reuse->is_disk_stuck && reuse->options.old->bytes > 0 &&
                       want->max_bytes > QUERY_MIN_BODY_BYTES + UNIXFS_ENVELOPE_BYTES &&
                       table_find(offers, cid_bytes(&want->cid)) == NULL;
    if (want->is_offered) {
        table_add(offers, &want->in_offers, cid_bytes(&want->cid));
        reuse->offered_bytes += want->max_bytes;
    }
    reuse->events.must_fetch(reuse->context, &want->cid);
}

static void advance(struct reuse *reuse, struct reuse_file *file)
{
    size_t ahead = 0;
    LIST_EACH (struct reuse_want, want, &file->waiting, link) {
        if (reuse->is_disk_stuck ||
            (reuse->stage == REUSE_READY && guess_on(want) && ahead == 0 && may_fetch(reuse, file)))
            fetch(want);
        else if (++ahead == MAX_GUESSES)
            break;
    }
}

static void step(struct task *task)
{
    struct reuse *reuse = CONTAINER_OF(task, struct reuse, task);
    struct old_data *old = reuse->options.old;
    const uint64_t now_ms = runtime_now_ms(old->runtime);
    if (reuse->stage == REUSE_LISTING && old->is_listed) {
        reuse->stage = REUSE_READY;
        reuse->started_ms = now_ms;
        old_index_init(&reuse->index, old, task);
        same_size_init(&reuse->sizes, old);
        note_disk_moves(reuse);
    }
    if (reuse->index.done_bytes > reuse->seen_index_bytes)
        note_disk_moves(reuse);
    reuse->seen_index_bytes = reuse->index.done_bytes;

    LIST_EACH (struct reuse_file, file, &reuse->busy_files, in_busy) {
        advance(reuse, file);
        if (file->want_count == 0 && file->shift == NO_POSITION)
            file_free(reuse, file);
        else if (file->waiting.count == 0)
            list_remove(&file->in_busy);
    }
    if (reuse->index.started_bytes > 0 && table_count(&reuse->wants) > 0)
        old_index_reach(&reuse->index,
                        awaited_index_bytes(reuse) +
                            (now_ms - reuse->started_ms) * BACKGROUND_INDEX_BYTES_PER_MS);
    const bool awaits_disk =
        reuse->stage == REUSE_LISTING || reuse->guesses.count + reuse->index.jobs.count > 0;
    if (awaits_disk && !reuse->is_disk_stuck && !timer_is_running(&reuse->disk_timeout))
        timer_start(&reuse->disk_timeout, DISK_TIMEOUT_MS);
}

static void on_disk_timeout(struct timer *timer)
{
    struct reuse *reuse = CONTAINER_OF(timer, struct reuse, disk_timeout);
    reuse->is_disk_stuck = true;
    task_wake(&reuse->task);
}

struct reuse *reuse_new(const struct reuse_options *options, const struct reuse_events *events,
                        void *context)
{
    struct reuse *reuse = NEW(struct reuse);
    *reuse = (struct reuse){
        .options = *options, .events = *events, .context = context, .leaf_type = UNIXFS_FILE
    };
    task_init(&reuse->task, options->old->runtime, step);
    timer_init(&reuse->disk_timeout, options->old->runtime, on_disk_timeout);
    options->old->user = &reuse->task;
    return reuse;
}

void reuse_free(struct reuse *reuse)
{
    if (reuse == NULL)
        return;
    TABLE_EACH (struct reuse_want, want, &reuse->wants, entry)
        want_free(want);
    TABLE_EACH (struct reuse_file, file, &reuse->files, entry)
        file_free(reuse, file);
    owned_jobs_abandon(&reuse->guesses);
    old_index_fini(&reuse->index);
    same_size_fini(&reuse->sizes);
    file_parts_fini(&reuse->parts);
    old_data_close(reuse->options.old);
    timer_stop(&reuse->disk_timeout);
    task_cancel(&reuse->task);
    free(reuse);
}

void reuse_note_block(struct reuse *reuse, const struct block *block)
{
    file_parts_learn(&reuse->parts, block);
}

// Files whose wants have all ended are kept for their shift, since more may follow.
static void forget_an_idle_file(struct reuse *reuse)
{
    if (table_count(&reuse->files) <= table_count(&reuse->wants) + MAX_IDLE_FILES)
        return;
    TABLE_EACH (struct reuse_file, file, &reuse->files, entry) {
        if (file->want_count == 0) {
            file_free(reuse, file);
            return;
        }
    }
}

bool reuse_expects_root(const struct reuse *reuse)
{
    return reuse->options.old->is_small && reuse->stage == REUSE_UNSTARTED;
}

void reuse_want(struct reuse *reuse, const struct cid *cid, size_t size_hint)
{
    forget_an_idle_file(reuse);
    struct reuse_want *want = NEW(struct reuse_want);
    *want = (struct reuse_want){ .reuse = reuse,
                                 .cid = *cid,
                                 .part = file_parts_take(&reuse->parts, cid, size_hint),
                                 .max_bytes = size_hint > 0 ? size_hint + UNIXFS_ENVELOPE_BYTES
                                                            : BLOCK_MAX_BYTES,
                                 .guessed = NO_POSITION };
    // These come from the DAG, and may be anything.
    if (want->part.bytes > MIN(size_hint, BLOCK_MAX_BYTES) || want->part.offset > INT64_MAX / 4)
        want->part.bytes = want->part.offset = 0;
    want->search.is_over =
        want->part.offset > 0 || want->part.bytes == 0 || want->part.bytes > want->part.file_bytes;
    // If a file's first leaves are not wanted, the reader has had them from an old version.
    if (want->part.bytes < want->part.file_bytes && want->part.file > reuse->newest_file) {
        reuse->newest_file = want->part.file;
        reuse->options.is_related |= want->part.offset > 0;
    }
    want->file = file_for(reuse, want->part.file);
    want->file->want_count++;
    table_add(&reuse->wants, &want->entry, cid_bytes(&want->cid));
    list_append(&want->file->waiting, &want->link);
    make_busy(reuse, want->file);
    if (reuse->stage == REUSE_UNSTARTED) {
        reuse->stage = REUSE_LISTING;
        reuse->options.old->kind->list(reuse->options.old);
    }
}

// Where a leaf would start in the old data if it all lay as its end does, or NO_POSITION. A
// key matches by chance every few hundred leaves, so it takes two to show that the data is related.
static int64_t locate_tail(const struct reuse *reuse, struct view body)
{
    const struct old_index *index = &reuse->index;
    const size_t skipped = body.length - MIN(body.length, MAX(TAIL_BYTES, 8 * index->spacing));
    struct buffer found = { 0 };
    anchors_find(view_of(body.data + skipped, body.length - skipped), index->spacing, &found);
    const struct anchor *anchors = (const void *)found.data;
    size_t count = found.length / sizeof *anchors;
    int64_t position = NO_POSITION;
    for (int64_t last = NO_POSITION; count > 0 && position == NO_POSITION;) {
        const int64_t match = old_index_find(index, anchors[--count].key);
        if (match == NO_POSITION)
            continue;
        const int64_t start = match - (int64_t)(skipped + anchors[count].end);
        if (reuse->options.is_related || start == last)
            position = start;
        last = start;
    }
    buffer_fini(&found);
    return position;
}

static void learn_from_leaf(struct reuse_want *want, const struct block *block, struct view body)
{
    struct reuse *reuse = want->reuse;
    struct dag_pb_node outer;
    struct unixfs_node inner;
    struct error error;
    if (block->cid.codec == CODEC_DAG_PB && want->part.bytes < want->part.file_bytes &&
        dag_pb_decode(block->data, &outer, &error) && unixfs_decode(outer.data, &inner, &error))
        reuse->leaf_type = inner.type == UNIXFS_RAW ? UNIXFS_RAW : UNIXFS_FILE;
    const int64_t position = locate_tail(reuse, body);
    if (position != NO_POSITION)
        place(want, position);
    else
        note_new(want);
    want->file->window += position != NO_POSITION ? 1 : 4;
}

void reuse_end_want(struct reuse *reuse, const struct cid *cid, const struct block *block_or_null)
{
    struct reuse_want *want =
        reuse != NULL ? TABLE_FIND(&reuse->wants, cid_bytes(cid), struct reuse_want, entry) : NULL;
    struct view body;
    if (want == NULL)
        return;
    if (block_or_null != NULL && reuse->stage == REUSE_READY && leaf_body(block_or_null, &body))
        learn_from_leaf(want, block_or_null, body);
    want_free(want);
}

uint64_t reuse_bytes(const struct reuse *reuse)
{
    return reuse->reused_bytes;
}

struct reuse_offer reuse_find_offer(const struct table *offers, const struct cid *cid,
                                    const struct source *source)
{
    struct reuse_want *want = TABLE_FIND(offers, cid_bytes(cid), struct reuse_want, in_offers);
    const struct reuse *reuse = want != NULL ? want->reuse : NULL;
    if (reuse == NULL ||
        !(reuse->options.is_open_to_all || reuse->events.names(reuse->context, source)) ||
        reuse->false_count > MAX_FALSE_BLOCKS + reuse->rebuilt_count / 32)
        return (struct reuse_offer){ 0 };
    return (struct reuse_offer){ want, &reuse->index, expected_position(want), want->max_bytes,
                                 is_cold(reuse) };
}

void reuse_note_far_source(struct reuse_want *want)
{
    if (!want->reuse->has_far_source)
        task_wake(&want->reuse->task);
    want->reuse->has_far_source = true;
}

void reuse_note_outline(struct reuse_want *want, int64_t position)
{
    want->reuse->has_outlines = true;
    if (position != NO_POSITION)
        place(want, position);
    else
        note_new(want);
    want->file->window = MAX(want->file->window + 2, least_window(want->reuse));
    end_unplaced(want);
}

void reuse_note_rebuilt(struct reuse_want *want, size_t reused_bytes)
{
    want->reuse->rebuilt_count++;
    want->reuse->reused_bytes += reused_bytes;
}

void reuse_note_false(struct reuse_want *want)
{
    want->reuse->false_count++;
}
