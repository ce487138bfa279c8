#include "cli/files/extract/download.h"

#include "cli/files/extract/extract.h"
#include "cli/files/extract/removal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// After a refusal or a full disk, a partial output smaller than this is not worth keeping.
enum { WORTH_KEEPING_BYTES = 64 << 20 };

struct presence {
    struct stat output, partial;
};

static bool look(const struct extraction *job, struct presence *found, struct error *error)
{
    return (safe_path_stat(job->directory, job->name, &found->output, error) &&
            safe_path_stat(job->directory, partial_name_of(job->name).text, &found->partial,
                           error)) ||
           FAIL_WITHIN(error, "%s", job->label);
}

static bool run_pass(const struct download_job *download, struct extraction *job,
                     struct error *error)
{
    struct presence found;
    if (!look(job, &found, error))
        return false;
    const mode_t output = found.output.st_mode;
    if (output != 0 && !S_ISREG(output) && !S_ISDIR(output) && !S_ISLNK(output))
        return FAIL(error, STATUS_USAGE, "%s is a special file; `-o -` writes to stdout",
                    job->label);

    // A partial tree is ours, so it is made an exact mirror without asking.
    job->resumes_tree =
        output == 0 && S_ISDIR(found.partial.st_mode) && found.partial.st_uid == geteuid();
    struct plan plan = { .may_update = download->update || job->resumes_tree,
                         .may_delete = download->delete || job->resumes_tree };
    const struct partial_name partial = partial_name_of(job->name);
    const struct comparison comparison = { .content = job->content,
                                           .directory = job->directory,
                                           .name = job->resumes_tree ? partial.text : job->name,
                                           .label = job->label,
                                           .filter = job->filter,
                                           .unselected_is_extra = job->resumes_tree,
                                           .trust_envelopes = plan.may_update,
                                           .keep_going = job->keep_going,
                                           .found = plan_add,
                                           .context = &plan };
    job->plan = &plan;
    bool done = (output == 0 && !job->resumes_tree) || compare(&comparison, error);
    if (!S_ISDIR(output) && !job->resumes_tree)
        job->content->done_bytes = 0;
    if (done && (output == 0 || plan.paths.count > 0))
        done = extract(job, error);
    job->plan = NULL;
    plan_fini(&plan);
    return done;
}

static void tidy_up(const struct extraction *job, bool partial_is_new, enum status status)
{
    const struct partial_name partial = partial_name_of(job->name);
    const bool is_refusal = status == STATUS_INVALID || status == STATUS_STORAGE;
    if (partial_is_new && job->written_bytes < (is_refusal ? WORTH_KEEPING_BYTES : 1) &&
        safe_path_remove(job->directory, partial.text))
        return;
    struct stat left;
    struct error ignored;
    if (safe_path_stat(job->directory, partial.text, &left, &ignored) && left.st_mode != 0) {
        char *path = memory_printf("%s/%s", job->directory->name, partial.text);
        client_observer(job->content->client)
            ->note(json_pack("{s:o}", "partial", text_to_json(view_of_string(path))),
                   "what arrived is kept in %s; the same command continues from there", path);
        free(path);
    }
}

static bool require_directory(void *context, struct reader *reader, const struct read_item *item,
                              struct error *error)
{
    (void)context, (void)reader;
    return item->entry->type == ENTRY_DIRECTORY ||
           FAIL(error, STATUS_USAGE,
                "names a directory, but the content is not one; -o takes its own name");
}

// `dir/` and `.` ask for a directory, and are never made or replaced by anything else.
static bool check_root_type(const struct extraction *job, struct error *error)
{
    return (job->label[strlen(job->label) - 1] != '/' && strcmp(job->name, ".") != 0) ||
           resolved_ref_read(job->content, (struct read_options){ .name = job->label },
                             &(struct read_visitor){ .visit = require_directory }, error);
}

static bool fetch_into(struct download_job *download, struct extraction *job, struct error *error)
{
    struct presence before;
    if (!safe_path_claim(job->directory, job->name, error))
        return FAIL_WITHIN(error, "%s", job->label);
    if (!check_root_type(job, error) || !look(job, &before, error))
        return false;
    job->space->resuming = before.output.st_mode != 0 || before.partial.st_mode != 0;

    bool done = run_pass(download, job, error);
    if (!done && job->space->needs_measuring)
        done = space_check_measure(job->space, job->content, job->filter, job->keep_going, error) &&
               run_pass(download, job, error);
    if (done && job->missing_blocks > 0) {
        *error = job->first_missing;
        done = FAIL_WITHIN(error, "%" PRIu64 " %s missing", job->missing_blocks,
                           job->missing_blocks == 1 ? "block is" : "blocks are");
    }
    if (!done)
        tidy_up(job, before.partial.st_mode == 0, error->status);
    download->written_files = job->written_files;
    download->written_bytes = job->written_bytes;
    download->deleted_entries = job->deleted_entries;
    return done;
}

bool download_run(struct download_job *download, struct resolved_ref *content, struct error *error)
{
    char *name = NULL;
    struct safe_path *directory = safe_path_open_parent(download->path, &name, error);
    bool done = directory != NULL;
    if (done) {
        // A directory that is already there may be a mount point.
        struct safe_path *output = safe_path_new(directory, name, OPEN_DIRECTORY);
        struct space_check space = { .disk = safe_path_fd(output) >= 0 ? output : directory,
                                     .max_size = download->max_size };
        struct extraction job = { .content = content,
                                  .directory = directory,
                                  .name = name,
                                  .label = download->path,
                                  .filter = &download->filter,
                                  .space = &space,
                                  .keep_going = download->keep_going };
        content->shows_progress = true;
        done = fetch_into(download, &job, error);
        space_check_fini(&space);
        safe_path_free(output);
    }
    safe_path_free(directory);
    free(name);
    return done;
}
