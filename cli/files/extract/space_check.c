#include "cli/files/extract/space_check.h"

#include "runtime/base/table.h"
#include "runtime/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>

enum {
    // Repeats beyond twice what is distinct, and these, are suspect.
    FREE_REPEATED_ENTRIES = 1024,
    FREE_REPEATED_BYTES = 64 << 20,
    // A smaller block without links is not worth remembering.
    WATCHED_BYTES = 64 << 10,
    MAX_REMEMBERED_SUBTREES = 500000,
};

void space_check_fini(struct space_check *check)
{
    fingerprint_set_fini(&check->seen);
}

void space_check_reset(struct space_check *check)
{
    check->charged_bytes = check->unwritten_bytes = check->free_bytes = 0;
}

static uint64_t saturating_sum(uint64_t a, uint64_t b)
{
    return a + MIN(b, UINT64_MAX - a);
}

static void extent_add(struct tree_extent *sum, struct tree_extent more)
{
    sum->entries = saturating_sum(sum->entries, more.entries);
    sum->bytes = saturating_sum(sum->bytes, more.bytes);
}

// A file system that gives no figure sets no limit.
static struct tree_extent disk_space(const struct space_check *check, bool only_free)
{
    struct tree_extent space = { UINT64_MAX, UINT64_MAX };
    struct statvfs disk;
    if (fstatvfs(safe_path_fd(check->disk), &disk) != 0)
        return space;
    if (disk.f_blocks > 0)
        space.bytes = (only_free ? disk.f_bavail : disk.f_blocks) * disk.f_frsize;
    if (disk.f_files > 0)
        space.entries = only_free ? disk.f_favail : disk.f_files;
    return space;
}

bool space_check_max_size(uint64_t size, uint64_t max_size, struct error *error)
{
    return size <= max_size ||
           FAIL(error, STATUS_STORAGE,
                "the content has at least %" PRIu64 " bytes (%s), over the --max-size of %s", size,
                text_of_size(size).text, text_of_size(max_size).text);
}

static bool check_fits(uint64_t needed, uint64_t available, struct error *error)
{
    return needed <= available ||
           FAIL(error, STATUS_STORAGE,
                "not enough free space: %s or more is needed, and there is %s",
                text_of_size(needed).text, text_of_size(available).text);
}

bool space_check_fits(struct space_check *check, uint64_t bytes, struct error *error)
{
    if (bytes <= check->free_bytes)
        return true;
    const uint64_t available = disk_space(check, true).bytes;
    check->free_bytes = available - MIN(available, check->unwritten_bytes);
    check->is_short = !check_fits(saturating_sum(check->unwritten_bytes, bytes), available, error);
    return !check->is_short;
}

bool space_check_charge(struct space_check *check, uint64_t size, uint64_t present,
                        struct error *error)
{
    const uint64_t charged = saturating_sum(check->charged_bytes, size);
    const uint64_t needed = size - MIN(size, present);
    check->is_short = false;
    if (!space_check_max_size(charged, check->max_size, error) ||
        !space_check_fits(check, needed, error))
        return false;
    check->charged_bytes = charged;
    check->unwritten_bytes += needed;
    check->free_bytes -= needed;
    return true;
}

void space_check_settle(struct space_check *check, uint64_t bytes)
{
    check->unwritten_bytes -= MIN(bytes, check->unwritten_bytes);
}

// The claim is no ground for refusing, but it is one for measuring before the disk fills up.
static bool claims_too_much(const struct space_check *check, const struct entry *entry,
                            const struct filter *filter)
{
    return entry->parent == NULL && entry->type == ENTRY_DIRECTORY && filter_is_empty(filter) &&
           entry->dag_size > FREE_REPEATED_BYTES &&
           entry->dag_size > MIN(check->max_size, disk_space(check, !check->resuming).bytes);
}

bool space_check_watch(struct space_check *check, const struct entry *entry,
                       const struct filter *filter, bool *repeated, struct error *error)
{
    if (check->measured)
        return true;
    if (!*repeated && (entry->link_count > 0 || entry->size >= WATCHED_BYTES))
        *repeated = !fingerprint_set_add(&check->seen, cid_bytes(entry->cid));
    extent_add(*repeated ? &check->repeated : &check->distinct,
               (struct tree_extent){ 1, entry->size });
    check->needs_measuring =
        check->repeated.entries / 2 > check->distinct.entries + FREE_REPEATED_ENTRIES / 2 ||
        check->repeated.bytes / 2 >
            saturating_sum(check->distinct.bytes, FREE_REPEATED_BYTES / 2) ||
        claims_too_much(check, entry, filter);
    return !check->needs_measuring ||
           FAIL(error, STATUS_FAILED, "the tree has to be measured first");
}

struct measurement {
    const struct space_check *check;
    struct filter *filter;
    struct tree_extent total, space;
    struct table finished;
};

// An entry's context, and then, in the table, what is remembered of it.
struct subtree {
    struct table_entry by_key;
    struct tree_extent extent;
    enum selection selection;
    struct buffer key;
};

static bool count(struct measurement *measurement, const struct entry *directory,
                  struct tree_extent more, struct error *error)
{
    extent_add(&((struct subtree *)directory->context)->extent, more);
    extent_add(&measurement->total, more);
    if (measurement->total.entries > READ_MAX_ENTRIES)
        return FAIL(error, STATUS_INVALID, "the tree has more than the limit of %d entries",
                    READ_MAX_ENTRIES);
    if (measurement->total.entries > measurement->space.entries &&
        filter_is_empty(measurement->filter))
        return FAIL(error, STATUS_STORAGE,
                    "not enough free space: the file system has room for %" PRIu64 " entries",
                    measurement->space.entries);
    return space_check_max_size(measurement->total.bytes, measurement->check->max_size, error) &&
           check_fits(measurement->total.bytes, measurement->space.bytes, error);
}

static enum walk_choice choose_subtree(void *context, struct entry *entry, struct error *error)
{
    struct measurement *measurement = context;
    const struct subtree *parent = entry->parent != NULL ? entry->parent->context : NULL;
    struct subtree *subtree = entry->context = NEW(struct subtree);
    subtree->selection =
        filter_guess_entry(measurement->filter, entry, parent ? parent->selection : SELECTED);
    buffer_append(&subtree->key, cid_bytes(entry->cid));
    buffer_append_byte(&subtree->key, (uint8_t)subtree->selection);
    if (parent == NULL)
        return CHOOSE_FETCH;

    const struct subtree *known =
        TABLE_FIND(&measurement->finished, buffer_view(&subtree->key), struct subtree, by_key);
    struct tree_extent extent = { 1, 0 };
    if (known != NULL)
        extent = known->extent;
    else if (subtree->selection != EXCLUDED && entry->cid->codec == CODEC_RAW)
        extent.bytes = MIN(entry->dag_size, BLOCK_MAX_BYTES); // the charges will catch a lie
    else if (subtree->selection != EXCLUDED)
        return CHOOSE_FETCH;
    return count(measurement, entry->parent, extent, error) ? CHOOSE_SKIP : CHOOSE_FAIL;
}

static void free_subtree(struct subtree *subtree)
{
    buffer_fini(&subtree->key);
    free(subtree);
}

static void release_subtree(void *context, struct entry *entry)
{
    (void)context;
    free_subtree(entry->context);
}

static bool visit_subtree(void *context, struct reader *reader, const struct read_item *item,
                          struct error *error)
{
    struct measurement *measurement = context;
    struct entry *entry = item->entry;
    struct subtree *subtree = entry->context;
    if (item->event == READ_ENTER) {
        const struct subtree *parent = entry->parent != NULL ? entry->parent->context : subtree;
        subtree->selection = filter_select_entry(measurement->filter, entry, parent->selection,
                                                 entry->type == ENTRY_DIRECTORY);
        if (subtree->selection == EXCLUDED)
            reader_prune(reader, entry);
        return count(measurement, entry,
                     (struct tree_extent){ 1, subtree->selection != EXCLUDED ? entry->size : 0 },
                     error);
    }
    if (item->event != READ_LEAVE || entry->parent == NULL)
        return true;
    extent_add(&((struct subtree *)entry->parent->context)->extent, subtree->extent);
    if ((entry->link_count > 0 || entry->size >= WATCHED_BYTES) &&
        table_count(&measurement->finished) < MAX_REMEMBERED_SUBTREES &&
        table_find(&measurement->finished, buffer_view(&subtree->key)) == NULL) {
        table_add(&measurement->finished, &subtree->by_key, buffer_view(&subtree->key));
        entry->context = NULL;
    }
    return true;
}

bool space_check_measure(struct space_check *check, struct resolved_ref *content,
                         struct filter *filter, bool keep_going, struct error *error)
{
    static const struct read_hooks hooks = { .choose_entry = choose_subtree,
                                             .release = release_subtree };
    struct measurement measurement = { .check = check,
                                       .filter = filter,
                                       .space = disk_space(check, !check->resuming) };
    check->needs_measuring = false;
    check->measured = true;
    const bool fits = resolved_ref_read(content,
                                        (struct read_options){ .levels = READ_ALL_LEVELS,
                                                               .keep_going = keep_going,
                                                               .hooks = &hooks,
                                                               .context = &measurement },
                                        &(struct read_visitor){ .visit = visit_subtree }, error);
    TABLE_EACH (struct subtree, subtree, &measurement.finished, by_key) {
        table_remove(&measurement.finished, &subtree->by_key);
        free_subtree(subtree);
    }
    return fits;
}
