#include "cli/commands/reference.h"
#include "cli/files/extract/download.h"
#include "cli/files/extract/ordered_output.h"
#include "cli/ui/output.h"

#include <stdlib.h>
#include <string.h>

static bool is_stdout(const struct download_job *download)
{
    return download->path != NULL && strcmp(download->path, "-") == 0;
}

static bool check_options(const struct invocation *invocation, const struct download_job *download,
                          struct error *error)
{
    const bool pin = option_is_on(invocation, "pin");
    const bool filtered =
        option_value(invocation, "include") != NULL || option_value(invocation, "exclude") != NULL;
    if (download->path != NULL && download->path[0] == '\0')
        return FAIL(error, STATUS_USAGE, "--output is empty");
    if (download->delete &&!download->update)
        return FAIL(error, STATUS_USAGE, "--delete needs --update");
    if (pin && (filtered || option_is_on(invocation, "no-store")))
        return FAIL(error, STATUS_USAGE,
                    "--pin stores the whole DAG, so it does not go with --no-store, --include or "
                    "--exclude");
    if (!pin && (option_value(invocation, "name") != NULL || option_is_on(invocation, "replace")))
        return FAIL(error, STATUS_USAGE, "--name and --replace need --pin");
    if (is_stdout(download) && (download->update || download->keep_going || filtered))
        return FAIL(error, STATUS_USAGE,
                    "`-o -` does not go with --update, --keep-going, --include or --exclude");
    return true;
}

static bool check_repository_is_outside(const char *repository, const char *output,
                                        struct error *error)
{
    char *inner = realpath(repository, NULL);
    char *outer = realpath(output, NULL);
    const size_t length = outer != NULL && strcmp(outer, "/") != 0 ? strlen(outer) : 0;
    const bool is_inside = inner != NULL && outer != NULL && strncmp(inner, outer, length) == 0 &&
                           (inner[length] == '/' || inner[length] == '\0');
    free(inner);
    free(outer);
    return !is_inside ||
           FAIL(error, STATUS_USAGE, "%s holds the repository %s, which --delete would remove",
                output, repository);
}

static void report(const struct download_job *download)
{
    const bool changed = download->written_files > 0 || download->deleted_entries > 0;
    if (!changed && download->filter.include.count > 0)
        output_note(NULL, "--include selects nothing that was not there already");
    output_result(json_pack("{s:s, s:o, s:I, s:I, s:I}", "cid", download->cid.text, "path",
                            text_to_json(view_of_string(download->path)), "files",
                            (json_int_t)download->written_files, "bytes",
                            (json_int_t)download->written_bytes, "deleted",
                            (json_int_t)download->deleted_entries),
                  "%s", download->path);
}

static bool fetch(struct invocation *invocation, struct download_job *download,
                  struct resolved_ref *content, struct error *error)
{
    const bool pin = option_is_on(invocation, "pin");
    const enum keep unpinned = option_is_on(invocation, "no-store") ? KEEP_NOTHING : KEEP_CACHED;
    const bool streams = is_stdout(download);
    struct pin_request request;
    if (!invocation_pin_request(invocation, &request, error) ||
        !reference_open_whole(content, invocation, invocation->arguments.items[0],
                              pin ? KEEP_CLAIMED : unpinned, error))
        return false;

    const struct string_list *path = &content->ref.path;
    download->cid = cid_format(&content->cid);
    if (download->path == NULL)
        download->path = path->count > 0 ? path->items[path->count - 1] : download->cid.text;
    path_globs_init(&download->filter.include, option_values(invocation, "include"),
                    download->path);
    path_globs_init(&download->filter.exclude, option_values(invocation, "exclude"),
                    download->path);
    if (download->delete &&!check_repository_is_outside(invocation->config.repo, download->path,
                                                        error))
        return false;
    bool done = streams
                    ? ordered_output_send_file(content, 0, UINT64_MAX, download->max_size, error)
                    : download_run(download, content, error);
    request.root = content->cid;
    done = done && (!pin || client_pin(content->client, &request, error));
    if (done && !streams)
        report(download);
    return done;
}

static bool run_get(struct invocation *invocation, struct error *error)
{
    struct download_job download = { .path = option_value(invocation, "output"),
                                     .update = option_is_on(invocation, "update"),
                                     .delete = option_is_on(invocation, "delete"),
                                     .keep_going = option_is_on(invocation, "keep-going"),
                                     .max_size = UINT64_MAX };
    struct resolved_ref content = { 0 };
    const bool done = option_size(invocation, "max-size", &download.max_size, error) &&
                      check_options(invocation, &download, error) &&
                      fetch(invocation, &download, &content, error);
    resolved_ref_close(&content);
    filter_fini(&download.filter);
    return done;
}

const struct command command_get = {
    .name = "get",
    .arguments = "REF",
    .summary = "Save a file or a tree",
    .details = "Writes the content at OUT, by default REF's last name or its CID, and prints\n"
               "that path. A file has its name only once it is complete. After an interruption,\n"
               "the same command continues from what is on the disk. Output that already matches\n"
               "is not fetched again; output that differs is left alone without --update.",
    .examples = "blockfetch get CID -o data\n"
                "blockfetch get ipfs://CID/models --include '*.safetensors'\n"
                "blockfetch get NEW_CID -o data --update --delete",
    .options =
        (const struct command_option[]){
            { "output", 'o', "OUT", "The path to write, or - for stdout" },
            { "update", 0, NULL, "Replace what differs, fetching only the difference" },
            { "delete", 0, NULL, "With --update, also delete what is not in the DAG" },
            { "include", 0, "GLOB", "Fetch only what matches (repeatable)" },
            { "exclude", 0, "GLOB", "Leave out what matches (repeatable)" },
            { "keep-going", 0, NULL, "Save all that can be had, and list what is missing" },
            { "max-size", 0, "SIZE", "Refuse content larger than this" },
            { "no-store", 0, NULL, "Keep no copy of the file data in the repository" },
            { "pin", 0, NULL, "Also pin the content" },
            PIN_OPTIONS,
            { 0 },
        },
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_get,
};
