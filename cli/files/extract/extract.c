#include "cli/files/extract/extract.h"

#include "cli/files/extract/output_file.h"
#include "cli/files/extract/removal.h"
#include "cli/files/leaf_cache.h"
#include "cli/files/path_glob.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct extractor {
    struct extraction *job;
    struct leaf_matcher matcher;
    const struct safe_path *root; // once it has been entered, if it is a directory
    bool staged;                  // the root is a directory under its partial name
    bool unverified; // something that an earlier run left could be neither checked nor replaced
};

// An entry's context.
struct output {
    struct safe_path *parent;
    const char *name;
    enum selection selection;
    mode_t existing; // the st_mode of what has its name, or 0
    bool repeated, incomplete;

    struct safe_path *directory;
    bool made;  // the directory exists; one that is not selected is made only when needed
    bool fresh; // all that is in it is from this pass
    mode_t read_only_mode; // to restore on leaving, or 0

    struct output_file file;
    struct safe_path *old_file;
    uint64_t unwritten_bytes;
    uint64_t gap_offset, gap_length; // missing, and not listed yet
};

static struct output *parent_of(const struct entry *entry)
{
    return entry->parent != NULL ? entry->parent->context : NULL;
}

static enum selection inherited_selection(const struct entry *entry)
{
    return entry->parent != NULL ? parent_of(entry)->selection : SELECTED;
}

static enum walk_choice choose_entry(void *context, struct entry *entry, struct error *error)
{
    const struct extraction *job = ((struct extractor *)context)->job;
    const struct output *parent = parent_of(entry);
    const enum selection selection =
        filter_guess_entry(job->filter, entry, inherited_selection(entry));
    if (selection == EXCLUDED ||
        (parent != NULL && !parent->fresh && !plan_includes(job->plan, entry)))
        return CHOOSE_SKIP;
    if (parent != NULL && is_partial_name((const char *)entry->name.data)) {
        error_set(error, STATUS_INVALID, "such names are for partial files; --exclude skips it");
        return CHOOSE_FAIL;
    }

    struct output *output = entry->context = NEW(struct output);
    output->parent = parent != NULL ? parent->directory : job->directory;
    output->name = parent != NULL ? (const char *)entry->name.data : job->name;
    output->selection = selection;
    output->repeated = parent != NULL && parent->repeated;
    if (parent == NULL || !parent->fresh) {
        struct stat status;
        if (!safe_path_stat(output->parent, output->name, &status, error))
            return CHOOSE_FAIL;
        output->existing = status.st_mode;
    }
    return parent != NULL && selection == UNSELECTED ? CHOOSE_LINKS_ONLY : CHOOSE_FETCH;
}

static void release_entry(void *context, struct entry *entry)
{
    (void)context;
    struct output *output = entry->context;
    safe_path_free(output->directory);
    safe_path_free(output->old_file);
    output_file_fini(&output->file);
    free(output);
}

static bool is_excluded(void *context, const struct safe_path *directory, const char *name,
                        bool is_directory)
{
    const struct extractor *extractor = context;
    struct buffer path = { 0 };
    safe_path_append_path(extractor->root, directory, name, &path);
    const bool excluded =
        path_globs_match(&extractor->job->filter->exclude, buffer_string(&path), is_directory);
    buffer_fini(&path);
    return excluded;
}

// Fails with ENOTEMPTY if --exclude keeps some of it. In a partial tree nothing is the user's.
static bool delete_unless_excluded(struct extractor *extractor, struct safe_path *directory,
                                   const char *name)
{
    const struct sparing excluded = { is_excluded, extractor };
    const bool spares = !extractor->staged && extractor->job->filter->exclude.count > 0;
    return safe_path_remove_sparing(directory, name, spares ? &excluded : NULL);
}

// The plan has allowed for what is there, unless that has changed since or could not be compared.
static bool check_replaceable(const struct extraction *job, const struct entry *entry,
                              struct error *error)
{
    const mode_t existing = ((struct output *)entry->context)->existing;
    const bool same_type = entry->type == ENTRY_DIRECTORY ? S_ISDIR(existing)
                           : entry->type == ENTRY_FILE    ? S_ISREG(existing)
                                                          : S_ISLNK(existing);
    const bool is_partial = job->resumes_tree && entry->parent != NULL;
    if (existing == 0 || is_partial || (same_type && entry->type == ENTRY_DIRECTORY) ||
        (!job->resumes_tree && (same_type ? job->plan->may_update : job->plan->may_delete)))
        return true;
    return FAIL(error, STATUS_INVALID, "already exists, and could not be shown to match");
}

static bool make_directory(const struct entry *entry, struct error *error)
{
    struct output *output = entry != NULL ? entry->context : NULL;
    if (output == NULL || output->made)
        return true;
    if (!make_directory(entry->parent, error))
        return false;
    const struct safe_path *path = output->directory;
    const mode_t mode =
        entry->metadata.has_mode ? permissions_for(&entry->metadata, true) | S_IRWXU : ACCESSPERMS;
    // The root is made under its partial name, where anything that is not being resumed is stale.
    const bool in_the_way = entry->parent == NULL || output->existing != 0;
    output->made = (!in_the_way || safe_path_remove(path->parent, path->name)) &&
                   mkdirat(safe_path_fd(path->parent), path->name, mode) == 0;
    return output->made || FAIL_ERRNO(error, STATUS_STORAGE, "cannot create the directory");
}

static bool enter_directory(struct extractor *extractor, const struct entry *entry,
                            struct error *error)
{
    struct output *output = entry->context;
    const bool is_root = entry->parent == NULL;
    const bool staged = is_root && !S_ISDIR(output->existing);
    extractor->staged |= staged;
    output->directory = safe_path_new(
        output->parent, staged ? partial_name_of(output->name).text : output->name, OPEN_DIRECTORY);
    output->made = staged ? extractor->job->resumes_tree : S_ISDIR(output->existing);
    output->fresh = !output->made;
    if (is_root)
        extractor->root = output->directory;
    if (!output->made)
        return (output->selection != SELECTED && !is_root) || make_directory(entry, error);
    // An earlier run may have made it read-only. If this fails, so will the write that needs it.
    const int fd = safe_path_fd(output->directory);
    struct stat status;
    if ((entry->metadata.has_mode || extractor->job->plan->may_update) && fstat(fd, &status) == 0 &&
        (status.st_mode & S_IWUSR) == 0 && fchmod(fd, status.st_mode | S_IWUSR) == 0)
        output->read_only_mode = status.st_mode;
    return true;
}

// A file that is replaced keeps its permissions, unless the DAG gives some.
static struct unixfs_metadata file_metadata(const struct entry *entry)
{
    const struct output *output = entry->context;
    struct unixfs_metadata metadata = entry->metadata;
    if (!metadata.has_mode && S_ISREG(output->existing)) {
        metadata.has_mode = true;
        metadata.mode = output->existing;
    }
    return metadata;
}

static bool enter_file(const struct extractor *extractor, const struct entry *entry,
                       struct error *error)
{
    struct output *output = entry->context;
    const struct output *parent = parent_of(entry);
    const struct unixfs_metadata metadata = file_metadata(entry);
    const bool has_parts = entry->link_count > 0;
    output_file_init(&output->file, output->parent, output->name,
                     metadata.has_mode ? permissions_for(&metadata, false) : DEFFILEMODE,
                     extractor->staged && !has_parts && output->existing == 0);
    if (has_parts && (parent == NULL || !parent->fresh) &&
        !output_file_resume(&output->file, error))
        return false;
    if (has_parts && S_ISREG(output->existing))
        output->old_file = safe_path_new(output->parent, output->name, O_RDONLY);
    output->unwritten_bytes = entry->size - MIN(entry->size, output->file.present_bytes);
    return space_check_charge(extractor->job->space, entry->size, output->file.present_bytes,
                              error);
}

static bool enter(struct extractor *extractor, const struct read_item *item, struct error *error)
{
    struct extraction *job = extractor->job;
    const struct entry *entry = item->entry;
    struct output *output = entry->context;
    output->selection = filter_select_entry(job->filter, entry, inherited_selection(entry),
                                            entry->type == ENTRY_DIRECTORY);
    if (output->selection == EXCLUDED)
        return true;
    if (entry->type == ENTRY_OTHER)
        return refuse_other_entry(entry, error);
    if (entry->parent == NULL && entry->type == ENTRY_FILE)
        job->content->total_bytes = entry->size;
    else if (entry->parent == NULL)
        job->content->total_bytes = filter_is_empty(job->filter) ? entry->dag_size : 0;
    if (!check_replaceable(job, entry, error) ||
        !space_check_watch(job->space, entry, job->filter, &output->repeated, error))
        return false;
    if (entry->type == ENTRY_DIRECTORY)
        return enter_directory(extractor, entry, error);
    if (!make_directory(entry->parent, error))
        return false;
    if (S_ISDIR(output->existing) && entry->parent != NULL && job->filter->exclude.count > 0 &&
        !delete_unless_excluded(extractor, output->parent, output->name))
        return FAIL_ERRNO(error, STATUS_STORAGE,
                          "cannot delete the directory in its place and keep what is excluded");
    if (entry->type == ENTRY_FILE)
        return enter_file(extractor, entry, error);
    job->written_files++;
    return output_symlink(output->parent, output->name, item->data, &entry->metadata,
                          output->existing, error);
}

static void settle(const struct extraction *job, struct output *output, uint64_t bytes)
{
    bytes = MIN(bytes, output->unwritten_bytes);
    output->unwritten_bytes -= bytes;
    space_check_settle(job->space, bytes);
}

static bool write_data(struct extraction *job, struct output *output, struct view data,
                       uint64_t offset, struct error *error)
{
    if (!output_file_write(&output->file, data, offset, error))
        return false;
    settle(job, output, data.length);
    job->written_bytes += data.length;
    resolved_ref_advance(job->content, data.length);
    return true;
}

// A leaf may be in the partial file already, or in the file that is being replaced.
static enum walk_choice choose_leaf(void *context, struct entry *entry, const struct cid *cid,
                                    uint64_t offset, uint64_t size, struct error *error)
{
    struct extractor *extractor = context;
    struct leaf_matcher *matcher = &extractor->matcher;
    struct output *output = entry->context;
    if (size > 0 && offset + size <= output->file.partial_size) {
        if (!leaf_load(matcher, output->file.path, offset, size, error))
            return CHOOSE_FAIL;
        if (leaf_matches_part(matcher, cid, size)) {
            resolved_ref_advance(extractor->job->content, size);
            return CHOOSE_SKIP;
        }
    }
    if (output->old_file == NULL)
        return CHOOSE_FETCH;
    if (!leaf_load(matcher, output->old_file, offset, size, error))
        return CHOOSE_FAIL;
    if (!leaf_matches_part(matcher, cid, size))
        return CHOOSE_FETCH;
    return write_data(extractor->job, output, matcher->data, offset, error) ? CHOOSE_SKIP
                                                                            : CHOOSE_FAIL;
}

// A length of 0 stands for the entry itself, or for some of a directory's entries.
static void list_missing(const struct extraction *job, const struct entry *entry, uint64_t offset,
                         uint64_t length)
{
    struct buffer path = { 0 };
    entry_path(entry, &path);
    json_t *object = json_pack("{s:o}", "missing", text_to_json(buffer_view(&path)));
    if (length > 0) {
        json_object_set_new(object, "offset", json_integer((json_int_t)offset));
        json_object_set_new(object, "length", json_integer((json_int_t)length));
        client_observer(job->content->client)
            ->result(object, "missing %s bytes %" PRIu64 "-%" PRIu64, buffer_string(&path), offset,
                     offset + length - 1);
    } else {
        client_observer(job->content->client)
            ->result(object, "missing %s%s", buffer_string(&path),
                     entry->type == ENTRY_DIRECTORY ? "/ (some entries)" : "");
    }
    buffer_fini(&path);
}

static void list_gap(const struct extraction *job, const struct entry *entry)
{
    struct output *output = entry->context;
    if (output->gap_length > 0)
        list_missing(job, entry, output->gap_offset, output->gap_length);
    output->gap_length = 0;
}

static void note_missing(struct extractor *extractor, const struct read_item *item)
{
    struct extraction *job = extractor->job;
    struct output *output = item->entry->context;
    extractor->unverified |= output->existing != 0 || (output->made && !output->fresh);
    if (job->missing_blocks++ == 0) {
        job->first_missing = *item->missing;
        entry_blame(item->entry, &job->first_missing);
    }
    if (item->length > 0) {
        if (item->offset != output->gap_offset + output->gap_length)
            list_gap(job, item->entry);
        if (output->gap_length == 0)
            output->gap_offset = item->offset;
        output->gap_length += item->length;
    } else if (!output->incomplete) {
        list_missing(job, item->entry, 0, 0);
    }
    output->incomplete = true;
}

static bool delete_extras(struct extractor *extractor, const struct entry *entry,
                          struct error *error)
{
    struct extraction *job = extractor->job;
    const struct output *output = entry->context;
    const struct view names = plan_extras(job->plan, entry);
    for (size_t at = 0; at < names.length; at += strlen((const char *)names.data + at) + 1) {
        const char *name = (const char *)names.data + at;
        // A partial file has been used up by now, unless blocks were missing.
        if (is_partial_name(name) && job->missing_blocks > 0)
            continue;
        if (delete_unless_excluded(extractor, output->directory, name))
            job->deleted_entries += !is_partial_name(name);
        else if (errno != ENOTEMPTY)
            return FAIL_ERRNO(error, STATUS_STORAGE, "cannot delete %s", name);
    }
    return true;
}

// A directory that the user named, such as `.`, takes the DAG's mode and mtime only with --update.
static bool finish_directory(const struct extractor *extractor, const struct entry *entry,
                             struct error *error)
{
    const struct output *output = entry->context;
    if (output->read_only_mode != 0 &&
        fchmod(safe_path_fd(output->directory), output->read_only_mode) != 0)
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot restore its mode");
    return (entry->parent == NULL && !extractor->staged && !extractor->job->plan->may_update) ||
           output_set_metadata(output->directory, &entry->metadata, error);
}

static bool leave(struct extractor *extractor, const struct entry *entry, struct error *error)
{
    struct extraction *job = extractor->job;
    struct output *output = entry->context;
    if (entry->type == ENTRY_FILE) {
        list_gap(job, entry);
        settle(job, output, UINT64_MAX);
        if (output->incomplete)
            return true;
        job->written_files++;
        const struct unixfs_metadata metadata = file_metadata(entry);
        return output_file_finish(&output->file, entry->size, &metadata, output->existing, error);
    }
    if (!output->made)
        return true;
    return delete_extras(extractor, entry, error) && finish_directory(extractor, entry, error) &&
           (entry->parent != NULL || !extractor->staged || extractor->unverified ||
            output_publish(output->directory, output->name, output->existing, error));
}

static bool visit(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error)
{
    struct extractor *extractor = context;
    struct output *output = item->entry->context;
    if (output->selection == EXCLUDED)
        return true;
    if (item->event == READ_DATA) {
        leaf_cache_note_written(extractor->job->content->leaf_cache, item->block, item->data,
                                output->parent, output->name, item->offset);
        return write_data(extractor->job, output, item->data, item->offset, error);
    }
    if (item->event == READ_LEAVE)
        return leave(extractor, item->entry, error);
    if (item->event == READ_MISSING) {
        note_missing(extractor, item);
        return true;
    }
    const bool entered = enter(extractor, item, error);
    if (output->selection == EXCLUDED)
        reader_prune(reader, item->entry);
    return entered;
}

bool extract(struct extraction *extraction, struct error *error)
{
    static const struct read_hooks hooks = { choose_entry, choose_leaf, release_entry };
    struct extractor extractor = { .job = extraction };
    space_check_reset(extraction->space);
    extraction->missing_blocks = 0;
    const bool extracted =
        resolved_ref_read(extraction->content,
                          (struct read_options){ .name = extraction->label,
                                                 .levels = READ_ALL_LEVELS,
                                                 .contents = true,
                                                 .keep_going = extraction->keep_going,
                                                 .hooks = &hooks,
                                                 .context = &extractor },
                          &(struct read_visitor){ .visit = visit }, error);
    leaf_matcher_fini(&extractor.matcher);
    return extracted;
}
