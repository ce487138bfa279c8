#include "blockstore/unixfs/streams.h"
#include "cli/commands/reference.h"
#include "cli/files/extract/durability.h"
#include "cli/files/extract/ordered_output.h"
#include "cli/files/extract/output_file.h"
#include "cli/ui/output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool write_car(struct resolved_ref *content, int fd, struct error *error)
{
    struct ordered_output output = ordered_output_open(fd, content);
    struct byte_stream *car = car_stream_new(
        content->source, &(struct car_plan){ .root = &content->cid, .identity_blocks = true });
    struct view piece;
    enum walk_step step = WALK_BUSY;
    while (step != WALK_DONE && resolved_ref_pause(content, step, error)) {
        step = car->next(car, &piece, error);
        if ((step == WALK_ITEM && !ordered_output_write(&output, piece, error)) ||
            (step == WALK_WAITING && !ordered_output_flush(&output, error)))
            break;
        if (step == WALK_ITEM)
            resolved_ref_advance(content, piece.length);
    }
    car->free(car);
    return ordered_output_finish(&output, step == WALK_DONE, error);
}

static bool write_car_file(struct resolved_ref *content, struct safe_path *directory,
                           const char *name, bool may_replace, struct error *error)
{
    struct stat existing;
    if (!safe_path_claim(directory, name, error) ||
        !safe_path_stat(directory, name, &existing, error))
        return false;
    if (existing.st_mode != 0 && !S_ISREG(existing.st_mode))
        return FAIL(error, STATUS_USAGE,
                    "is not a regular file; without -o the CAR goes to stdout");
    if (existing.st_mode != 0 && !may_replace)
        return FAIL(error, STATUS_INVALID, "already exists; --update replaces it");
    struct output_file file;
    output_file_init(&file, directory, name, DEFFILEMODE, NAME_WHEN_DURABLE);
    const bool written =
        output_file_create(&file, error) && write_car(content, safe_path_fd(file.path), error) &&
        output_file_finish(&file, 0, &(struct unixfs_metadata){ 0 }, existing.st_mode, error) &&
        sync_name(directory, name, error);
    if (!written && file.created)
        (void)unlinkat(safe_path_fd(directory), file.path->name, 0);
    output_file_fini(&file);
    return written;
}

static bool export_to(struct resolved_ref *content, const char *path, bool may_replace,
                      struct error *error)
{
    if (path == NULL || strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO)
                   ? FAIL(error, STATUS_USAGE, "a CAR is not for a terminal; use -o or a pipe")
                   : write_car(content, STDOUT_FILENO, error);
    if (path[0] == '\0' || path[strlen(path) - 1] == '/')
        return FAIL(error, STATUS_USAGE, "-o takes the name of the CAR file, not \"%s\"", path);
    char *name = NULL;
    struct safe_path *directory = safe_path_open_parent(path, &name, error);
    const bool written =
        directory != NULL && (write_car_file(content, directory, name, may_replace, error) ||
                              FAIL_WITHIN(error, "%s", path));
    if (written)
        output_result(json_set_name(json_pack("{ss}", "cid", cid_format(&content->cid).text),
                                    "path", view_of_string(path)),
                      "%s", path);
    safe_path_free(directory);
    free(name);
    return written;
}

static bool run_car_export(struct invocation *invocation, struct error *error)
{
    struct resolved_ref content;
    const bool done = reference_open_whole(&content, invocation, invocation->arguments.items[0],
                                           KEEP_CACHED, error) &&
                      export_to(&content, option_value(invocation, "output"),
                                option_is_on(invocation, "update"), error);
    resolved_ref_close(&content);
    return done;
}

const struct command command_car_export = {
    .name = "car export",
    .arguments = "REF",
    .summary = "Write a whole DAG as a CAR file",
    .details = "Writes a CARv1 with each block once, depth first: the same bytes as\n"
               "`ipfs dag export`.",
    .examples = "blockfetch car export CID -o data.car\n"
                "blockfetch car export CID/docs | gzip > docs.car.gz",
    .options =
        (const struct command_option[]){
            { "output", 'o', "OUT", "Where to write (default: stdout)" },
            { "update", 0, NULL, "Replace OUT if it exists" },
            { 0 },
        },
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_car_export,
};
