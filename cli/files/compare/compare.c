#include "cli/files/compare/compare.h"

#include "blockstore/ipld/fingerprint_set.h"
#include "cli/files/compare/hash_ahead.h"
#include "cli/files/leaf_cache.h"
#include "cli/files/leaf_keeper.h"
#include "cli/files/symlink_target.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct comparer {
    struct comparison settings;
    struct leaf_matcher matcher;
    struct hash_ahead ahead;
};

// An entry's context.
struct local {
    struct safe_path *path;
    struct safe_path *directory; // the nearest above it that is there
    struct stat status;          // all zeroes if it is absent
    enum selection selection;
    bool is_decided; // nothing more is to be compared or reported
    bool is_prefetched;
    uint64_t matched_bytes;
    struct fingerprint_set names; // in the DAG's directory
};

static enum entry_type type_of(const struct stat *status)
{
    if (S_ISREG(status->st_mode))
        return ENTRY_FILE;
    if (S_ISDIR(status->st_mode))
        return ENTRY_DIRECTORY;
    return S_ISLNK(status->st_mode) ? ENTRY_SYMLINK : ENTRY_OTHER;
}

// Only inner nodes are waited for. Sizes may lie, so each block is charged as it is chosen.
static enum walk_choice prefetch(struct comparer *comparer, const struct entry *entry,
                                 const struct cid *leaf_or_null, uint64_t bytes,
                                 struct error *error)
{
    struct comparison *asked = &comparer->settings;
    const uint64_t cost = MAX(bytes, KIB);
    if (!((struct local *)entry->context)->is_prefetched || cost > asked->prefetch_bytes)
        return CHOOSE_SKIP;
    asked->prefetch_bytes -= cost;
    if (asked->will_fetch_file != NULL && !asked->will_fetch_file(asked->hook_context, error))
        return CHOOSE_FAIL;
    if (leaf_or_null == NULL)
        return CHOOSE_FETCH;
    leaf_cache_prefetch(asked->content->leaf_cache, leaf_or_null, (uint32_t)bytes);
    return CHOOSE_SKIP;
}

static enum walk_choice prefetch_entry(struct comparer *comparer, const struct entry *entry,
                                       struct error *error)
{
    // A small entry without an extension may be a directory. Waiting in vain for a file is dear.
    enum { WAITING_FACTOR = 4 };
    const enum walk_shape shape = walk_guess_shape(entry->cid, entry->dag_size);
    if (shape == SHAPE_INNER)
        return prefetch(comparer, entry, NULL, 0, error);
    if (shape == SHAPE_UNKNOWN && memchr(entry->name.data, '.', entry->name.length) == NULL)
        return prefetch(comparer, entry, NULL, WAITING_FACTOR * entry->dag_size, error);
    return prefetch(comparer, entry, entry->cid, entry->dag_size, error);
}

static bool report(const struct comparer *comparer, const struct entry *entry,
                   enum difference_kind kind, const char *why, struct error *error)
{
    struct local *local = entry->context;
    local->is_decided = kind != DIFFERENCE_METADATA;
    local->is_prefetched = (kind == DIFFERENCE_CONTENT || kind == DIFFERENCE_MISSING) &&
                           entry->parent != NULL &&
                           entry->dag_size < comparer->settings.prefetch_bytes;
    // What has matched of a file that differs is counted when the file is written.
    comparer->settings.content->done_bytes -= local->matched_bytes;
    local->matched_bytes = 0;
    return comparer->settings.found(comparer->settings.context,
                                    &(struct difference){ kind, entry, local->directory,
                                                          local->path->name, local->status.st_mode,
                                                          why },
                                    error);
}

static void count_match(const struct comparer *comparer, struct local *local, uint64_t bytes)
{
    local->matched_bytes += bytes;
    resolved_ref_advance(comparer->settings.content, bytes);
}

// The matcher holds it.
static bool keep_leaf(const struct comparer *comparer, const struct entry *entry,
                      const struct cid *cid, uint64_t offset, struct error *error)
{
    const struct leaf_matcher *matcher = &comparer->matcher;
    const bool is_file = S_ISREG(((struct local *)entry->context)->status.st_mode);
    return leaf_keeper_add(comparer->settings.content->keeper, entry, cid, matcher->block,
                           is_file ? matcher->data : view_of(NULL, 0), offset, error);
}

// The matcher holds the symlink's target.
static void count_symlink(const struct comparer *comparer, const struct entry *entry)
{
    char *target = view_copy_string(comparer->matcher.data);
    if (comparer->settings.outside_links != NULL)
        *comparer->settings.outside_links +=
            entry->level == 0 || symlink_leaves_tree(target, entry->level);
    free(target);
}

static bool report_content(const struct comparer *comparer, const struct entry *entry,
                           struct error *error)
{
    return report(comparer, entry, DIFFERENCE_CONTENT, "has other content", error);
}

static bool report_type(const struct comparer *comparer, const struct entry *entry,
                        enum entry_type expected, struct error *error)
{
    const enum entry_type found = type_of(&((struct local *)entry->context)->status);
    char *why = memory_printf("is a %s instead of a %s",
                              found == ENTRY_OTHER ? "special file" : entry_type_name(found),
                              entry_type_name(expected));
    const bool going_on = report(comparer, entry, DIFFERENCE_TYPE, why, error);
    free(why);
    return going_on;
}

static bool load_symlink(struct comparer *comparer, const struct safe_path *symlink,
                         struct error *error)
{
    return leaf_load_symlink(&comparer->matcher, safe_path_fd(symlink->parent), symlink->name,
                             error);
}

// Loads the local entry if it could be the one block that the entry's CID names.
static bool load_whole(struct comparer *comparer, const struct entry *entry, bool *loaded,
                       struct error *error)
{
    struct local *local = entry->context;
    const enum entry_type type = type_of(&local->status);
    const uint64_t size = type == ENTRY_DIRECTORY ? 0 : (uint64_t)local->status.st_size;
    *loaded = type != ENTRY_OTHER && size <= BLOCK_MAX_BYTES &&
              (entry->cid->codec == CODEC_RAW || entry->dag_size <= size + UNIXFS_ENVELOPE_BYTES);
    if (!*loaded || size == 0) {
        leaf_load_nothing(&comparer->matcher);
        return true;
    }
    return type == ENTRY_SYMLINK ? load_symlink(comparer, local->path, error)
                                 : leaf_load(&comparer->matcher, local->path, 0, size, error);
}

static enum walk_choice match_whole(struct comparer *comparer, const struct entry *entry,
                                    struct error *error)
{
    struct local *local = entry->context;
    bool loaded = false;
    if (!load_whole(comparer, entry, &loaded, error))
        return CHOOSE_FAIL;
    if (loaded && leaf_matches_entry(&comparer->matcher, entry->cid, &local->status)) {
        if (!keep_leaf(comparer, entry, entry->cid, 0, error))
            return CHOOSE_FAIL;
        if (S_ISLNK(local->status.st_mode))
            count_symlink(comparer, entry);
        else
            count_match(comparer, local, comparer->matcher.data.length);
        // An empty directory still has to be left, which is when extras are looked for.
        return S_ISDIR(local->status.st_mode) ? CHOOSE_UNFETCHED : CHOOSE_SKIP;
    }
    const struct comparison *asked = &comparer->settings;
    if (asked->will_fetch_file != NULL && S_ISREG(local->status.st_mode) &&
        walk_guess_shape(entry->cid, entry->dag_size) == SHAPE_UNKNOWN &&
        (entry->parent != NULL || loaded) && !asked->will_fetch_file(asked->hook_context, error))
        return CHOOSE_FAIL;
    // A block whose hash we refuse must be asked for, so that the refusal is what is reported.
    if (entry->cid->codec != CODEC_RAW || !cid_check(entry->cid, error))
        return CHOOSE_FETCH;
    const bool going_on = S_ISREG(local->status.st_mode)
                              ? report_content(comparer, entry, error)
                              : report_type(comparer, entry, ENTRY_FILE, error);
    return going_on ? prefetch_entry(comparer, entry, error) : CHOOSE_FAIL;
}

// Whether the filter's verdict turns on the entry's type, or on what is in it.
static bool is_undecided(struct filter *filter, const struct entry *entry, enum selection inherited)
{
    return entry->parent != NULL && entry->cid->codec == CODEC_DAG_PB &&
           (filter_select_entry(filter, entry, inherited, false) != SELECTED ||
            filter_select_entry(filter, entry, inherited, true) != SELECTED);
}

static enum walk_choice choose_entry(void *context, struct entry *entry, struct error *error)
{
    struct comparer *comparer = context;
    const struct comparison *asked = &comparer->settings;
    struct local *parent = entry->parent != NULL ? entry->parent->context : NULL;
    if (parent != NULL && parent->is_prefetched) {
        struct local *below = entry->context = NEW(struct local);
        below->is_decided = below->is_prefetched = true;
        return prefetch_entry(comparer, entry, error);
    }
    const enum selection inherited = parent != NULL ? parent->selection : SELECTED;
    const enum selection selection = filter_guess_entry(asked->filter, entry, inherited);
    if (selection == EXCLUDED ||
        (asked->wants != NULL && !asked->wants(asked->wants_context, entry)))
        return CHOOSE_SKIP;
    const bool may_exist = parent == NULL || parent->status.st_mode != 0;
    const char *name = parent != NULL ? (const char *)entry->name.data : asked->name;
    struct local *local = entry->context = NEW(struct local);
    local->directory = parent == NULL ? asked->directory
                       : may_exist    ? parent->path
                                      : parent->directory;
    local->selection = selection;
    if (may_exist && !safe_path_stat(local->directory, name, &local->status, error))
        return CHOOSE_FAIL;
    local->path = safe_path_new(local->directory, name,
                                S_ISDIR(local->status.st_mode) ? OPEN_DIRECTORY : O_RDONLY);
    if (parent != NULL && selection == UNSELECTED)
        return CHOOSE_LINKS_ONLY;
    if (local->status.st_mode == 0 && is_undecided(asked->filter, entry, inherited))
        return CHOOSE_FETCH;
    if (local->status.st_mode == 0)
        return report(comparer, entry, DIFFERENCE_MISSING, "is missing", error)
                   ? prefetch_entry(comparer, entry, error)
                   : CHOOSE_FAIL;
    if (parent != NULL)
        fingerprint_set_add(&parent->names, entry->name);
    return match_whole(comparer, entry, error);
}

static enum walk_choice choose_leaf(void *context, struct entry *file, const struct cid *cid,
                                    uint64_t offset, uint64_t size, struct error *error)
{
    struct comparer *comparer = context;
    struct local *local = file->context;
    if (local->is_prefetched && S_ISREG(local->status.st_mode) &&
        leaf_load(&comparer->matcher, local->path, offset, size, error) &&
        leaf_matches_part(&comparer->matcher, cid, size))
        return CHOOSE_SKIP;
    if (local->is_decided)
        return prefetch(comparer, file, cid, size + UNIXFS_ENVELOPE_BYTES, error);
    const bool is_foreseen =
        !leaf_keeper_needs_data(comparer->settings.content->keeper) &&
        hash_ahead_matches(&comparer->ahead, &comparer->matcher, local->path, cid, offset, size);
    if (is_foreseen)
        leaf_frame_part(&comparer->matcher, cid, size, comparer->ahead.envelope);
    else if (!leaf_load(&comparer->matcher, local->path, offset, size, error))
        return CHOOSE_FAIL;
    if (is_foreseen || leaf_matches_part(&comparer->matcher, cid, size)) {
        count_match(comparer, local, size);
        return keep_leaf(comparer, file, cid, offset, error) ? CHOOSE_SKIP : CHOOSE_FAIL;
    }
    if ((cid->codec != CODEC_RAW && !comparer->settings.trust_envelopes) || !cid_check(cid, error))
        return CHOOSE_FETCH;
    return report_content(comparer, file, error)
               ? prefetch(comparer, file, cid, size + UNIXFS_ENVELOPE_BYTES, error)
               : CHOOSE_FAIL;
}

static void release_entry(void *context, struct entry *entry)
{
    struct comparer *comparer = context;
    struct local *local = entry->context;
    hash_ahead_forget(&comparer->ahead, local->path);
    safe_path_free(local->path);
    fingerprint_set_fini(&local->names);
    free(local);
}

// Whole seconds, since file systems differ in what they keep below that.
static bool metadata_differs(const struct entry *entry, const struct stat *status)
{
    const struct unixfs_metadata *stored = &entry->metadata;
    return (stored->has_mtime && stored->mtime_seconds != status->st_mtim.tv_sec) ||
           (stored->has_mode && entry->type != ENTRY_SYMLINK &&
            permissions_for(stored, entry->type == ENTRY_DIRECTORY) !=
                (status->st_mode & ACCESSPERMS));
}

static bool compare_entry(struct comparer *comparer, const struct read_item *item,
                          struct error *error)
{
    const struct entry *entry = item->entry;
    struct local *local = entry->context;
    if (entry->parent == NULL) {
        comparer->settings.content->total_bytes =
            entry->type == ENTRY_FILE ? entry->size : entry->dag_size;
    } else {
        // What is selected and yet was not fetched has matched as an empty directory.
        const bool is_directory = entry->type == ENTRY_DIRECTORY ||
                                  (entry->type == ENTRY_UNKNOWN && local->selection == SELECTED);
        local->selection =
            filter_select_entry(comparer->settings.filter, entry,
                                ((struct local *)entry->parent->context)->selection, is_directory);
        local->is_decided = local->selection == EXCLUDED;
        if (!local->is_decided)
            fingerprint_set_add(&((struct local *)entry->parent->context)->names, entry->name);
    }
    if (local->is_decided || entry->type == ENTRY_UNKNOWN)
        return true;
    if (local->status.st_mode == 0)
        return local->selection != SELECTED ||
               report(comparer, entry, DIFFERENCE_MISSING, "is missing", error);
    if (entry->type == ENTRY_OTHER)
        return refuse_other_entry(entry, error);
    if (entry->type != type_of(&local->status))
        return report_type(comparer, entry, entry->type, error);
    if (entry->type == ENTRY_FILE && entry->size != (uint64_t)local->status.st_size)
        return report(comparer, entry, DIFFERENCE_CONTENT, "has another size", error);
    if (entry->type == ENTRY_SYMLINK) {
        if (!load_symlink(comparer, local->path, error))
            return false;
        if (!view_equal(comparer->matcher.data, item->data))
            return report(comparer, entry, DIFFERENCE_CONTENT, "has another target", error);
        count_symlink(comparer, entry);
    }
    return !metadata_differs(entry, &local->status) ||
           report(comparer, entry, DIFFERENCE_METADATA, "has another mode or mtime", error);
}

static bool compare_data(struct comparer *comparer, const struct read_item *item,
                         struct error *error)
{
    struct local *local = item->entry->context;
    count_match(comparer, local, item->length);
    return leaf_keeper_add_read(comparer->settings.content->keeper, item, error) &&
           leaf_load(&comparer->matcher, local->path, item->offset, item->length, error) &&
           (view_equal(comparer->matcher.data, item->data) ||
            report_content(comparer, item->entry, error));
}

static bool report_extra(const struct comparison *asked, const struct entry *directory,
                         const char *name, struct error *error)
{
    const struct local *local = directory->context;
    struct stat status;
    if (!safe_path_stat(local->path, name, &status, error))
        return false;
    const enum selection selection =
        asked->unselected_is_extra ? SELECTED
                                   : filter_select_name(asked->filter, directory, local->selection,
                                                        name, S_ISDIR(status.st_mode));
    if (selection == EXCLUDED)
        return true;
    const enum difference_kind kind =
        selection == SELECTED ? DIFFERENCE_EXTRA : DIFFERENCE_UNSELECTED;
    return asked->found(asked->context,
                        &(struct difference){ kind, directory, local->path, name, status.st_mode,
                                              "is not in the DAG" },
                        error);
}

static bool find_extras(const struct comparer *comparer, const struct entry *entry,
                        struct error *error)
{
    struct local *local = entry->context;
    struct buffer names = { 0 };
    bool going_on =
        safe_path_list(local->path, &names) || FAIL_ERRNO(error, STATUS_STORAGE, "cannot list it");
    NAMES_EACH (name, &names)
        going_on = going_on && (fingerprint_set_contains(&local->names, view_of_string(name)) ||
                                report_extra(&comparer->settings, entry, name, error));
    buffer_fini(&names);
    return going_on;
}

static bool visit(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error)
{
    struct comparer *comparer = context;
    const struct local *local = item->entry->context;
    bool going_on = true;
    if (local->is_decided)
        return true;
    if (item->event == READ_LEAVE)
        return !S_ISDIR(local->status.st_mode) || find_extras(comparer, item->entry, error);
    if (item->event == READ_MISSING)
        return report(comparer, item->entry, DIFFERENCE_UNKNOWN, item->missing->message, error);
    if (item->event == READ_ENTER)
        going_on = compare_entry(comparer, item, error);
    else if (item->event == READ_DATA)
        going_on = compare_data(comparer, item, error);
    if (local->is_decided && !local->is_prefetched)
        reader_prune(reader, item->entry);
    return going_on;
}

bool compare(const struct comparison *comparison, struct error *error)
{
    static const struct read_hooks hooks = { choose_entry, choose_leaf, release_entry };
    struct comparer comparer = { .settings = *comparison };

    const bool compared =
        resolved_ref_read(comparison->content,
                          (struct read_options){ .name = comparison->label,
                                                 .levels = READ_ALL_LEVELS,
                                                 .contents = true,
                                                 .keep_going = comparison->keep_going,
                                                 .hooks = &hooks,
                                                 .context = &comparer },
                          &(struct read_visitor){ .visit = visit }, error);
    hash_ahead_fini(&comparer.ahead);
    leaf_matcher_fini(&comparer.matcher);
    return compared;
}
