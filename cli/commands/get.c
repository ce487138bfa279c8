#include "cli/commands/get_follow.h"
#include "cli/commands/get_list.h"
#include "cli/commands/get_ticket.h"
#include "cli/commands/reference.h"
#include "cli/commands/side_by_side.h"
#include "cli/files/extract/download.h"
#include "cli/files/extract/ordered_output.h"
#include "cli/files/leaf_cache.h"
#include "cli/files/leaf_keeper.h"
#include "cli/files/local_path.h"
#include "cli/files/nocopy.h"
#include "cli/files/seeds.h"
#include "cli/ui/interruption.h"
#include "cli/ui/output.h"
#include "exchange/share/ticket.h"
#include "runtime/base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

enum { MAX_LIST_BYTES = 256 << 20, NS_PER_MS = 1000000 };

struct get_command {
    struct invocation *invocation;
    struct download_job options; // all but the path and the filter
    struct get_list list;
    struct side_by_side work;
    const char *list_name; // or NULL
};

static bool is_stdout(const struct invocation *invocation)
{
    const char *path = option_value(invocation, "output");
    return path != NULL && strcmp(path, "-") == 0;
}

static bool is_given(const struct invocation *invocation, const char *option)
{
    const struct command_option *known = invocation->command->options;
    while (strcmp(known->name, option) != 0)
        known++;
    return known->value != NULL ? option_value(invocation, option) != NULL
                                : option_is_on(invocation, option);
}

static bool check_options(const struct invocation *invocation, struct error *error)
{
    static const char *const needs[][2] = {
        { "delete", "update" },       { "hidden", "delete" }, { "atomic", "update" },
        { "file-by-file", "update" }, { "exec", "follow" },
    };
    static const char *const clashes[][2] = {
        { "atomic", "file-by-file" }, { "list", "name" },           { "follow", "list" },
        { "follow", "delete" },       { "follow", "file-by-file" }, { "follow", "dry-run" },
        { "follow", "keep-going" },   { "follow", "pin" },
    };
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (is_given(invocation, needs[i][0]) && !is_given(invocation, needs[i][1]))
            return FAIL(error, STATUS_USAGE, "--%s needs --%s", needs[i][0], needs[i][1]);
    for (size_t i = 0; i < COUNT_OF(clashes); i++)
        if (is_given(invocation, clashes[i][0]) && is_given(invocation, clashes[i][1]))
            return FAIL(error, STATUS_USAGE, "--%s does not go with --%s", clashes[i][0],
                        clashes[i][1]);
    if (is_given(invocation, "list") == (invocation->arguments.count > 0))
        return FAIL(error, STATUS_USAGE, "%s: get takes REF or --list (see blockfetch get --help)",
                    invocation->arguments.count > 0 ? "too many arguments" : "too few arguments");
    const bool pin = is_given(invocation, "pin");
    const bool filtered = is_given(invocation, "include") || is_given(invocation, "exclude");
    if (is_given(invocation, "output") && option_value(invocation, "output")[0] == '\0')
        return FAIL(error, STATUS_USAGE, "--output is empty");
    if (pin && (filtered || is_given(invocation, "no-store")))
        return FAIL(error, STATUS_USAGE,
                    "--pin stores the whole DAG, so it does not go with --no-store, --include or "
                    "--exclude");
    if (is_given(invocation, "no-store") && invocation->config.copy &&
        config_origin(&invocation->config, "copy") == ORIGIN_FLAG)
        return FAIL(error, STATUS_USAGE, "--copy does not go with --no-store");
    if (is_given(invocation, "no-store") && invocation->config.swarm &&
        config_origin(&invocation->config, "swarm") == ORIGIN_FLAG)
        return FAIL(error, STATUS_USAGE,
                    "--swarm passes blocks on from the cache, so it does not go with --no-store");
    if (!pin && (is_given(invocation, "name") || is_given(invocation, "replace")))
        return FAIL(error, STATUS_USAGE, "--name and --replace need --pin");
    if (is_stdout(invocation) &&
        (filtered || is_given(invocation, "update") || is_given(invocation, "keep-going") ||
         is_given(invocation, "dry-run") || is_given(invocation, "list") ||
         is_given(invocation, "seed")))
        return FAIL(
            error, STATUS_USAGE,
            "`-o -` does not go with --update, --keep-going, --dry-run, --list, --seed, --include "
            "or --exclude");
    return seeds_check(option_values(invocation, "seed"), error);
}

// Whoever aims --delete at a directory that holds the repository in use has hardly meant to.
static bool check_repository_is_outside(const char *repository, const char *output,
                                        struct error *error)
{
    char *inner = local_path_resolve(repository);
    char *outer = local_path_resolve(output);
    const bool is_inside = strncmp(inner, outer, strlen(outer)) == 0;
    free(inner);
    free(outer);
    return !is_inside ||
           FAIL(error, STATUS_USAGE, "%s holds the repository %s, so --delete is refused there",
                output, repository);
}

static void summarize(const struct download_job *download, uint64_t started_ns)
{
    if (output_is_json() || !isatty(STDERR_FILENO))
        return;
    struct buffer line = { 0 };
    buffer_printf(&line, "%s in %s", text_of_size(download->total_bytes).text,
                  text_of_duration((uv_hrtime() - started_ns) / NS_PER_MS).text);
    if (download->wire_bytes > 0)
        buffer_printf(&line, ", %s received", text_of_size(download->wire_bytes).text);
    if (download->reused_bytes > 0)
        buffer_printf(&line, ", %s reused", text_of_size(download->reused_bytes).text);
    if (download->replaced_files > 0)
        buffer_printf(&line, ", %" PRIu64 " replaced", download->replaced_files);
    if (download->deleted_entries > 0)
        buffer_printf(&line, ", %" PRIu64 " deleted", download->deleted_entries);
    output_note(NULL, "saved %s: %s", download->path, buffer_string(&line));
    buffer_fini(&line);
}

static void report(const struct download_job *download, const char *cid)
{

    json_t *result =
        json_set_name(json_pack("{ss}", "cid", cid), "path", view_of_string(download->path));
    json_object_update_new(result, json_pack("{sI sI sI sI sI sI sI}",                         //
                                             "files", (json_int_t)download->written_files,     //
                                             "bytes", (json_int_t)download->written_bytes,     //
                                             "deleted", (json_int_t)download->deleted_entries, //
                                             "replaced", (json_int_t)download->replaced_files, //
                                             "size", (json_int_t)download->total_bytes,        //
                                             "wire_bytes", (json_int_t)download->wire_bytes,   //
                                             "reused_bytes", (json_int_t)download->reused_bytes));
    output_result(result, "%s", download->path);
}

static bool save(struct invocation *invocation, struct download_job *download,
                 struct resolved_ref *content, struct error *error)
{
    if (download->delete &&!check_repository_is_outside(invocation->config.repo, download->path,
                                                        error))
        return false;
    filter_init(&download->filter, option_values(invocation, "include"),
                option_values(invocation, "exclude"), download->path);
    const bool saved = download_run(download, content, error);
    filter_fini(&download->filter);
    struct error later;
    const bool has_files = saved || (download->keep_going && download->written_files > 0);
    const bool is_kept =
        content->keeper == NULL || !has_files ||
        leaf_keeper_finish(content->keeper, &content->cid, download->path, saved ? error : &later);
    return saved && is_kept;
}

// An output stands for its data, unless the node may not open it and needs a copy.
static bool open_content(struct resolved_ref *content, const struct get_command *get,
                         const char *ref, const char *path, struct error *error)
{
    struct invocation *invocation = get->invocation;
    const struct config *config = &invocation->config;
    const bool writes_files = !is_stdout(invocation) && !get->options.is_dry_run;
    const bool pins = option_is_on(invocation, "pin") && !get->options.is_dry_run;
    bool stores_data = !option_is_on(invocation, "no-store");
    if (!reference_parse(invocation, ref, &content->ref, error))
        return false;
    struct client *client = invocation_client(invocation, error);
    if (client == NULL)
        return false;
    stores_data &= !(writes_files && config->is_temporary);
    bool refers = writes_files && stores_data && !pins && !config->copy && !config->swarm;
    if (refers && !nocopy_check(client, path != NULL ? path : ".", error)) {
        if (error->status != STATUS_USAGE)
            return false;
        refers = false;
    }
    const enum keep keep = pins                     ? KEEP_CLAIMED
                           : stores_data && !refers ? KEEP_CACHED
                                                    : KEEP_NOTHING;
    if (!resolved_ref_open(content, client, content->ref, keep, error))
        return false;
    if (writes_files)
        leaf_cache_spill_to(content->leaf_cache, config->repo);
    if (refers || (pins && writes_files))
        content->keeper =
            leaf_keeper_new(client, pins ? LEAVES_COPIED : LEAVES_OF_OUTPUT, config->repo);
    return reference_check_whole(content, error);
}

static bool get_one(const struct get_command *get, const char *ref, const char *path,
                    struct error *error)
{
    struct invocation *invocation = get->invocation;
    struct download_job download = get->options;
    const uint64_t started_ns = uv_hrtime();
    const bool pins = option_is_on(invocation, "pin") && !download.is_dry_run;
    const bool streams = is_stdout(invocation);
    const bool is_alone = get->list_name == NULL || get->work.is_in_turn;
    const bool is_watched = !streams && !download.is_dry_run && is_alone;
    struct resolved_ref content = { 0 };
    struct pin_request request;
    if (is_watched) {
        interruption_watch(&content.done_bytes);
        download.will_keep_in = interruption_keeps_in;
    }
    bool done = invocation_pin_request(invocation, &request, error) &&
                open_content(&content, get, ref, path, error);
    if (done) {
        const struct cid_text cid = cid_format(&content.cid);
        char *fallback = default_output(ref, cid.text, option_value(invocation, "output"));
        download.path = path != NULL ? path : fallback;
        done = streams ? ordered_output_send_file(&content, 0, UINT64_MAX, download.max_size, error)
                       : save(invocation, &download, &content, error);
        if (is_watched)
            interruption_keeps_in(download.path);
        request.root = content.cid;
        done = done && (!pins || client_pin(content.client, &request, error));
        if (done && is_watched)
            summarize(&download, started_ns);
        if (done && !streams && !download.is_dry_run)
            report(&download, cid.text);
        free(fallback);
    }
    if (is_watched)
        interruption_forget();
    resolved_ref_close(&content);
    return done;
}

static bool get_listed(void *context, size_t index, struct error *error)
{
    const struct get_command *get = context;
    const struct listed_get *item = &get->list.items[index];
    return get_one(get, item->ref, item->path, error) || FAIL_WITHIN(error, "line %zu", item->line);
}

static bool check_listed_refs(void *context, struct error *error)
{
    struct get_command *get = context;
    for (size_t i = 0; i < get->list.count; i++) {
        const struct listed_get *item = &get->list.items[i];
        struct ref ref;
        if (!reference_parse(get->invocation, item->ref, &ref, error))
            return FAIL_WITHIN(
                error, "%s: line %zu%s", get->list_name, item->line,
                strchr(item->ref, ' ') != NULL ? " (a tab, not a space, comes before OUT)" : "");
        ref_fini(&ref);
    }
    // The workers have started by now, so that only this process speaks of an interruption.
    interruption_watch(&get->work.done_bytes);
    const char *directory = option_value(get->invocation, "output");
    interruption_keeps_in(directory != NULL ? directory : ".");
    return true;
}

static bool read_list(struct get_command *get, struct error *error)
{
    const bool is_stdin = strcmp(get->list_name, "-") == 0;
    const int fd = is_stdin ? STDIN_FILENO : open(get->list_name, O_RDONLY | O_CLOEXEC);
    struct buffer text = { 0 };
    bool is_read = fd >= 0;
    for (size_t length = MIB; is_read && length == MIB && text.length <= MAX_LIST_BYTES;
         text.length += is_read ? length : 0)
        is_read = file_read(fd, buffer_reserve(&text, MIB), MIB, &length);
    get->list_name = is_stdin ? "standard input" : get->list_name;
    is_read =
        (is_read || FAIL_ERRNO(error, STATUS_USAGE, "cannot read it")) &&
        (text.length <= MAX_LIST_BYTES || FAIL(error, STATUS_USAGE, "it is over the limit of %s",
                                               text_of_size(MAX_LIST_BYTES).text)) &&
        get_list_parse(&get->list, buffer_view(&text), option_value(get->invocation, "output"),
                       error);
    if (fd > STDIN_FILENO)
        close(fd);
    buffer_fini(&text);
    return is_read || FAIL_WITHIN(error, "%s", get->list_name);
}

static bool get_all(struct get_command *get, struct error *error)
{
    const uint64_t started_ns = uv_hrtime();
    bool done = read_list(get, error);
    get->work = (struct side_by_side){
        .count = get->list.count, .prepare = check_listed_refs, .run = get_listed, .context = get
    };
    if (done && get->list.count == 0)
        output_note(NULL, "%s lists nothing", get->list_name);
    else if (done)
        done = side_by_side_run(&get->work, get->invocation, error);
    if (done && get->work.done_bytes > 0 && !get->options.is_dry_run)
        summarize(&(struct download_job){ .path = "the list", .total_bytes = get->work.done_bytes },
                  started_ns);
    interruption_forget();
    get_list_fini(&get->list);
    return done;
}

static bool get_version(void *context, const char *ref, const char *output,
                        const struct fingerprint_set *own_paths, struct error *error)
{
    struct get_command *get = context;
    struct download_job *options = &get->options;
    options->own_paths = own_paths;
    options->replaces_any = options->update;
    options->update = options->delete = options->deletes_hidden = true;
    options->method = UPDATE_ATOMIC;
    return get_one(get, ref, output, error);
}

static bool get_shared(void *get, const char *ref, const char *output, struct error *error)
{
    return get_one(get, ref, output, error);
}

static bool run_get(struct invocation *invocation, struct error *error)
{
    const enum update_method method = option_is_on(invocation, "atomic") ? UPDATE_ATOMIC
                                      : option_is_on(invocation, "file-by-file")
                                          ? UPDATE_FILE_BY_FILE
                                          : UPDATE_STAGED;
    struct get_command get = { .invocation = invocation,
                               .list_name = option_value(invocation, "list"),
                               .options = { .seeds = option_values(invocation, "seed"),
                                            .update = option_is_on(invocation, "update"),
                                            .delete = option_is_on(invocation, "delete"),
                                            .deletes_hidden = option_is_on(invocation, "hidden"),
                                            .keep_going = option_is_on(invocation, "keep-going"),
                                            .is_dry_run = option_is_on(invocation, "dry-run"),
                                            .method = method,
                                            .max_size = UINT64_MAX } };
    if (!option_size(invocation, "max-size", &get.options.max_size, error) ||
        !check_options(invocation, error))
        return false;
    if (get.list_name == NULL && ticket_is_meant(invocation->arguments.items[0])) {
        const bool takes_all = !get.options.is_dry_run && !is_given(invocation, "include") &&
                               !is_given(invocation, "exclude");
        return ticket_run(&(struct ticket_job){ invocation, takes_all, get_shared, &get }, error);
    }
    if (option_is_on(invocation, "follow"))
        return follow_run(&(struct follow_job){ invocation, get_version, .context = &get }, error);
    return get.list_name != NULL ? get_all(&get, error)
                                 : get_one(&get, invocation->arguments.items[0],
                                           option_value(invocation, "output"), error);
}

const struct command command_get = {
    .name = "get",
    .arguments = "REF|TICKET",
    .summary = "Save a file or a tree",
    .details = "Writes the content at OUT, by default REF's last name or its CID, and prints\n"
               "that path. A file has its name only once it is complete. After an interruption,\n"
               "the same command continues from what is on the disk. Output that already matches\n"
               "is not fetched again; output that differs is left alone without --update.\n"
               "An update builds every replacement before it changes anything. With --list,\n"
               "-o names the directory that takes the outputs. The repository keeps only where\n"
               "the data lies in the output, unless --copy or --pin is given.\n"
               "A TICKET comes from `share`, and gives OUT's default name.",
    .examples = "blockfetch get CID -o data\n"
                "blockfetch get ipfs://CID/models --include '*.safetensors'\n"
                "blockfetch get NEW_CID -o data --update --delete --dry-run\n"
                "blockfetch get /ipns/example.org -o site --follow --exec ./reload\n"
                "blockfetch get --list cids.txt -o downloads",
    .options =
        (const struct command_option[]){
            { "output", 'o', "OUT", "The path to write, or - for stdout" },
            { "update", 0, NULL, "Replace what differs, fetching only the difference" },
            { "delete", 0, NULL, "With --update, also delete what is not in the DAG" },
            { "hidden", 'H', NULL, "With --delete, also names that start with a dot" },
            { "atomic", 0, NULL, "With --update, change the whole output in one rename" },
            { "file-by-file", 0, NULL, "With --update, replace each file as it is ready" },
            { "seed", 0, "PATH", "Reuse data from this file or tree (repeatable)" },
            { "follow", 0, NULL, "Keep OUT at a name's newest version until stopped" },
            { "exec", 0, "COMMAND", "Run on each change, with $FOLLOW_CID, $FOLLOW_PATH" },
            { "dry-run", 'n', NULL, "List what would be written, replaced and deleted" },
            { "list", 0, "FILE|-", "Fetch a REF, or REF tab OUT, a line, side by side" },
            { "include", 0, "GLOB", "Fetch only what matches (repeatable)" },
            { "exclude", 0, "GLOB", "Leave out what matches (repeatable)" },
            { "keep-going", 0, NULL, "Save all that can be had, and list what is missing" },
            { "max-size", 0, "SIZE", "Refuse content larger than this" },
            { "no-store", 0, NULL, "Keep neither the file data nor where it lies" },
            { "pin", 0, NULL, "Also pin the content" },
            PIN_OPTIONS,
            { 0 },
        },
    .min_arguments = 0,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_get,
};
