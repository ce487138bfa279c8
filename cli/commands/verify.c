#include "cli/commands/reference.h"
#include "cli/files/compare/compare.h"
#include "cli/files/compare/leaf_match.h"
#include "cli/ui/output.h"

#include <inttypes.h>
#include <stdlib.h>

static bool list_difference(void *context, const struct difference *difference, struct error *error)
{
    (void)error;
    uint64_t *count = context;
    if (difference->kind == DIFFERENCE_METADATA)
        return true;
    const bool is_extra = difference->kind == DIFFERENCE_EXTRA;
    const bool is_missing = difference->kind == DIFFERENCE_MISSING;
    struct buffer path = { 0 };
    entry_path(difference->entry, &path);
    if (is_extra)
        buffer_printf(&path, "/%s", difference->extra);
    json_t *name = text_to_json(buffer_view(&path));
    if (is_extra && difference->extra[0] == '.') {
        output_note(json_pack("{s:o}", "hidden", name), "hidden extra %s", buffer_string(&path));
    } else if (is_extra || is_missing) {
        const char *word = is_extra ? "extra" : "missing";
        output_result(json_pack("{s:o}", word, name), "%s %s", word, buffer_string(&path));
        ++*count;
    } else {
        output_result(json_pack("{s:o, s:s}", "differs", name, "why", difference->why),
                      "differs %s: %s", buffer_string(&path), difference->why);
        ++*count;
    }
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

static bool verify(struct resolved_ref *content, const char *path, struct error *error)
{
    char *name = NULL;
    char *followed = follow_symlink(content, path);
    struct safe_path *directory =
        safe_path_open_parent(followed != NULL ? followed : path, &name, error);
    free(followed);
    struct filter everything = { 0 };
    uint64_t count = 0;
    content->shows_progress = true;
    const bool compared =
        directory != NULL && compare(&(struct comparison){ .content = content,
                                                           .directory = directory,
                                                           .name = name,
                                                           .label = path,
                                                           .filter = &everything,
                                                           .found = list_difference,
                                                           .context = &count },
                                     error);
    safe_path_free(directory);
    free(name);
    filter_fini(&everything);
    if (!compared)
        return false;
    if (count > 0)
        return FAIL(error, STATUS_INVALID, "%s does not match %s: %" PRIu64 " difference%s", path,
                    content->name, count, count == 1 ? "" : "s");
    const struct cid_text cid = cid_format(&content->cid);
    output_result(
        json_pack("{s:o, s:s}", "matches", text_to_json(view_of_string(path)), "cid", cid.text),
        "%s matches %s", path, cid.text);
    return true;
}

static bool run_verify(struct invocation *invocation, struct error *error)
{
    if (invocation->arguments.items[1][0] == '\0')
        return FAIL(error, STATUS_USAGE, "PATH is empty");
    struct resolved_ref content;
    const bool matches = reference_open_whole(&content, invocation, invocation->arguments.items[0],
                                              KEEP_CACHED, error) &&
                         verify(&content, invocation->arguments.items[1], error);
    resolved_ref_close(&content);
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
    .options = (const struct command_option[]){ { 0 } },
    .min_arguments = 2,
    .max_arguments = 2,
    .needs = NEEDS_NETWORK,
    .run = run_verify,
};
