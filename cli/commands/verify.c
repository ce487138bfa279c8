#include "cli/commands/reference.h"
#include "cli/files/compare/compare.h"
#include "cli/files/compare/leaf_match.h"
#include "cli/files/glob_search.h"
#include "cli/files/local_path.h"
#include "cli/ui/output.h"

#include <inttypes.h>
#include <stdlib.h>

struct verification {
    struct filter filter;
    bool follows_symlinks;
    uint64_t differences, outside_links;
    bool has_link_for_other; // a local symlink is where the DAG has a file or directory
};

static bool holds_selected(struct filter *filter, const struct difference *extra)
{
    struct safe_path *directory = safe_path_new(extra->directory, extra->name, OPEN_DIRECTORY);
    const bool holds = filter_selects_local(filter, directory,
                                            filter_path(filter, extra->entry, extra->name), true);
    safe_path_free(directory);
    return holds;
}

static bool list_difference(void *context, const struct difference *difference, struct error *error)
{
    (void)error;
    struct verification *verification = context;
    const bool is_unselected = difference->kind == DIFFERENCE_UNSELECTED;
    if (difference->kind == DIFFERENCE_METADATA ||
        (is_unselected && !holds_selected(&verification->filter, difference)))
        return true;
    const bool is_extra = difference->kind == DIFFERENCE_EXTRA || is_unselected;
    const bool is_hidden = is_extra && difference->name[0] == '.';
    const bool differs = !is_extra && difference->kind != DIFFERENCE_MISSING;
    const char *word = differs ? "differs" : is_hidden ? "hidden" : is_extra ? "extra" : "missing";
    struct buffer path = { 0 };
    entry_path(difference->entry, &path);
    if (is_extra)
        buffer_printf(&path, "/%s", difference->name);
    json_t *object = json_set_name(json_object(), word, buffer_view(&path));
    if (differs)
        json_object_set_new(object, "why", json_string(difference->why));
    if (is_hidden)
        output_note(object, "hidden extra %s", buffer_string(&path));
    else
        output_result(object, "%s %s%s%s", word, buffer_string(&path), differs ? ": " : "",
                      differs ? difference->why : "");
    verification->differences += !is_hidden;
    verification->has_link_for_other |=
        difference->kind == DIFFERENCE_TYPE && S_ISLNK(difference->existing);
    buffer_fini(&path);
    return true;
}

// Where PATH leads, as `link` or `link/`. NULL if nowhere, or if the symlink is itself the content.
static char *follow_symlink(const struct resolved_ref *content, const char *path)
{
    struct stat status;
    struct leaf_matcher matcher = { 0 };
    struct error ignored;
    const bool is_content = lstat(path, &status) == 0 && S_ISLNK(status.st_mode) &&
                            leaf_load_symlink(&matcher, AT_FDCWD, path, &ignored) &&
                            leaf_matches_entry(&matcher, &content->cid, &status);
    leaf_matcher_fini(&matcher);
    return is_content ? NULL : realpath(path, NULL);
}

static bool compare_with(struct verification *verification, struct resolved_ref *content,
                         const char *path, const char *label, struct error *error)
{
    char *name = NULL;
    char *followed = follow_symlink(content, path);
    struct safe_path *directory =
        safe_path_open_parent(followed != NULL ? followed : path, &name, error);
    free(followed);
    if (directory != NULL)
        directory->follows_symlinks = verification->follows_symlinks;
    content->shows_progress = true;
    const bool compared =
        directory != NULL &&
        compare(&(struct comparison){ .content = content,
                                      .directory = directory,
                                      .name = name,
                                      .label = label,
                                      .filter = &verification->filter,
                                      .outside_links = &verification->outside_links,
                                      .found = list_difference,
                                      .context = verification },
                error);
    safe_path_free(directory);
    free(name);
    return compared;
}

// The line says how far the match goes, so that it cannot be taken for more.
static void report_match(const struct verification *verification, const char *path, const char *cid)
{
    const uint64_t links = verification->outside_links;
    json_t *object = json_set_name(json_object(), "matches", view_of_string(path));
    json_object_update_new(object,
                           json_pack("{ss sI}", "cid", cid, "outside_links", (json_int_t)links));
    struct buffer limits = { 0 };
    if (!filter_is_empty(&verification->filter))
        buffer_printf(&limits, " in what the globs select");
    if (links > 0)
        buffer_printf(
            &limits,
            ", but %" PRIu64
            " %s only as text: what %s to, outside the tree, is not in the DAG and was not checked",
            links, links == 1 ? "symlink" : "symlinks", links == 1 ? "it leads" : "they lead");
    output_result(object, "%s matches %s%s", path, cid, buffer_string(&limits));
    buffer_fini(&limits);
}

static bool verify(struct verification *verification, struct resolved_ref *content,
                   const char *path, struct error *error)
{
    char *label = local_path_trim(path);
    const bool compared = glob_search(content, &verification->filter, label, false, error) &&
                          compare_with(verification, content, path, label, error) &&
                          path_globs_check(&verification->filter.exclude, "--exclude", error);
    free(label);
    const uint64_t count = verification->differences;
    if (compared && count > 0)
        return FAIL(error, STATUS_INVALID, "%s does not match %s: %" PRIu64 " difference%s%s", path,
                    content->name, count, count == 1 ? "" : "s",
                    verification->has_link_for_other
                        ? "; -L compares what symlinks lead to, as `put -L` stores it"
                        : "");
    if (compared)
        report_match(verification, path, cid_format(&content->cid).text);
    return compared;
}

static bool run_verify(struct invocation *invocation, struct error *error)
{
    const char *path = invocation->arguments.items[1];
    if (path[0] == '\0')
        return FAIL(error, STATUS_USAGE, "PATH is empty");
    struct verification verification = { .follows_symlinks =
                                             option_is_on(invocation, "dereference-symlinks") };
    filter_init(&verification.filter, option_values(invocation, "include"),
                option_values(invocation, "exclude"), path);
    struct resolved_ref content;
    const bool matches = reference_open_whole(&content, invocation, invocation->arguments.items[0],
                                              KEEP_CACHED, error) &&
                         verify(&verification, &content, path, error);
    resolved_ref_close(&content);
    filter_fini(&verification.filter);
    return matches;
}

const struct command command_verify = {
    .name = "verify",
    .arguments = "REF PATH",
    .summary = "Check local files against a CID",
    .details = "Hashes the file or tree at PATH by the DAG's own layout, so no import options\n"
               "are needed, and names what differs, is missing or is extra. Hidden extras are\n"
               "only mentioned. Data that matches is not fetched.",
    .examples = "blockfetch verify CID data",
    .options =
        (const struct command_option[]){
            { "include", 0, "GLOB", "Check only what matches (repeatable)" },
            { "exclude", 0, "GLOB", "Leave out what matches (repeatable)" },
            { "dereference-symlinks", 'L', NULL, "Compare what symlinks lead to" },
            { 0 },
        },
    .min_arguments = 2,
    .max_arguments = 2,
    .needs = NEEDS_NETWORK,
    .run = run_verify,
};
