#include "blockstore/ipld/car.h"
#include "blockstore/ipld/dag_walk.h"
#include "cli/commands/destination.h"
#include "cli/files/scan/local_file.h"
#include "cli/ui/output.h"
#include "runtime/base/memory.h"

#include <inttypes.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 20, MAX_MISSING_NAMED = 20 };

struct car_import {
    struct client *client;
    bool pins;
    struct pin_request pin;
    struct car_reader reader;
    struct block_sink *sink;
    struct read_progress progress;
    uint64_t block_count, block_bytes;
};

// Called once the roots are known, since they decide where the blocks go.
static bool open_sink(struct car_import *import, struct error *error)
{
    if (import->sink != NULL)
        return true;
    const size_t root_count = import->reader.root_count;
    if (import->pin.name != NULL && root_count != 1)
        return FAIL(error, STATUS_USAGE, "--name needs a CAR with one root, and this has %zu",
                    root_count);
    import->sink = client_sink(
        import->client, (struct sink_options){ .for_cache = !import->pins || root_count == 0 });
    return true;
}

static bool store_sections(struct car_import *import, struct error *error)
{
    for (;;) {
        struct car_section section;
        const enum parse result = car_reader_next(&import->reader, &section, error);
        if (result != PARSE_OK)
            return result == PARSE_NEEDS_MORE;
        if (!open_sink(import, error) ||
            !import->sink->put(import->sink, &section.cid, section.data, error))
            return false;
        import->block_count++;
        import->block_bytes += section.data.length;
    }
}

// No CAR starts with any of these.
static bool check_not_compressed(struct view start, struct error *error)
{
    static const struct {
        const char *program, *magic;
    } formats[] = { { "gzip", "\x1f\x8b" },
                    { "zstd", "\x28\xb5\x2f\xfd" },
                    { "xz", "\3757zXZ" },
                    { "bzip2", "BZh" } };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (text_starts_with(start, formats[i].magic))
            return FAIL(error, STATUS_INVALID,
                        "not a CAR file: it looks compressed; pipe it in with "
                        "`%s -dc FILE | blockfetch car import -`",
                        formats[i].program);
    }
    return true;
}

static bool store_blocks(struct car_import *import, int fd, struct error *error)
{
    struct local_file file;
    if (!local_file_of_stream(&file, fd, &import->progress, error))
        return false;
    import->progress.total_bytes = (uint64_t)file.status.st_size;
    for (size_t length = READ_BYTES; length == READ_BYTES;) {
        const bool is_first = import->reader.position + import->reader.input.length == 0;
        uint8_t *room = car_reader_reserve(&import->reader, READ_BYTES);
        if (!local_file_read(&file, room, READ_BYTES, &length, error))
            return false;
        if (is_first && !check_not_compressed(view_of(room, length), error))
            return false;
        car_reader_commit(&import->reader, length);
        if (!store_sections(import, error))
            return false;
    }
    return car_reader_finish(&import->reader, error) && open_sink(import, error) &&
           client_sync(import->client, error);
}

static void report_root(const struct cid *root, bool pinned)
{
    const struct cid_text cid = cid_format(root);
    output_result(json_pack("{ss sb}", "cid", cid.text, "pinned", pinned), "%s", cid.text);
}

// A pin stops at the first block that it lacks. This finds the rest, and returns how many in all.
static uint64_t name_missing_blocks(struct client *client, const struct cid *root)
{
    struct block_source *source = client_source(client, KEEP_CACHED);
    struct dag_walk *walk = dag_walk_new(
        source, root, (struct dag_walk_options){ .links_only = true, .keep_going = true });
    uint64_t count = 0;
    struct error ignored; // the pin's own error is reported in any case
    for (enum walk_step step = WALK_BUSY; step != WALK_DONE && step != WALK_FAILED;) {
        struct dag_item item;
        step = dag_walk_next(walk, &item, &ignored);
        if (step == WALK_WAITING && !source->wait(source, &ignored))
            break;
        if (step == WALK_ITEM && item.missing != NULL && ++count <= MAX_MISSING_NAMED)
            output_note(json_pack("{ss ss}", "root", cid_format(root).text, "missing",
                                  cid_format(item.cid).text),
                        "missing: %s", cid_format(item.cid).text);
    }
    dag_walk_free(walk);
    return count;
}

static void explain_failed_pin(struct client *client, const struct cid *root, struct error *error)
{
    const uint64_t missing =
        error->status == STATUS_NOT_FOUND ? name_missing_blocks(client, root) : 0;
    if (missing > 1)
        error_prefix(error, "at least %" PRIu64 " blocks are missing", missing);
    error_prefix(error, "root %s is not pinned", cid_format(root).text);
}

// A root that is incomplete or cannot be walked does not keep the others from being pinned.
static bool pin_roots(struct car_import *import, struct error *error)
{
    const size_t root_count = import->reader.root_count;
    size_t failed_count = 0;
    enum status worst = STATUS_NOT_FOUND;
    for (size_t i = 0; i < root_count; i++) {
        import->pin.root = import->reader.roots[i];
        if (!import->pins || client_pin(import->client, &import->pin, error)) {
            report_root(&import->pin.root, import->pins);
            continue;
        }
        explain_failed_pin(import->client, &import->pin.root, error);
        if (root_count == 1 ||
            (error->status != STATUS_NOT_FOUND && error->status != STATUS_INVALID))
            return false;
        output_error(error);
        failed_count++;
        if (error->status == STATUS_INVALID)
            worst = STATUS_INVALID;
    }
    return failed_count == 0 ||
           FAIL(error, worst, "%zu of %zu roots could not be pinned", failed_count, root_count);
}

static void report_blocks(const struct car_import *import)
{
    output_note(json_pack("{sI sI}", "blocks", (json_int_t)import->block_count, "bytes",
                          (json_int_t)import->block_bytes),
                "imported %" PRIu64 " block%s (%s)%s", import->block_count,
                import->block_count == 1 ? "" : "s", text_of_size(import->block_bytes).text,
                import->reader.root_count == 0 ? "; the CAR has no root, so nothing is pinned"
                                               : "");
}

static bool run_car_import(struct invocation *invocation, struct error *error)
{
    const char *path = invocation->arguments.items[0];
    struct car_import import = { .pins = !option_is_on(invocation, "no-pin"),
                                 .progress.observer = &terminal_observer };
    if (!destination_pin_request(invocation, import.pins, &import.pin, error))
        return false;
    const int fd = input_open(path, error);
    if (fd < 0)
        return false;
    invocation->config.offline = true;
    import.client = invocation_client(invocation, error);
    bool imported = import.client != NULL && (store_blocks(&import, fd, error) ||
                                              FAIL_WITHIN(error, "%s", input_name(path)));
    close(fd);
    if (imported) {
        report_blocks(&import);
        imported = pin_roots(&import, error);
    }
    car_reader_fini(&import.reader);
    return imported;
}

static const struct command_option options[] = {
    { "no-pin", 0, NULL, "Store the blocks in the cache and pin nothing" },
    PIN_OPTIONS,
    { 0 },
};

const struct command command_car_import = {
    .name = "car import",
    .arguments = "FILE|-",
    .summary = "Store the blocks of a CAR file and pin its roots",
    .details = "Reads CAR versions 1 and 2, with the blocks in any order, and checks every hash.\n"
               "It prints each root that it pins. The network is not used: a root that still\n"
               "lacks a block is reported, and the exit status is 3. Blocks under no pin go to\n"
               "the cache.",
    .examples = "blockfetch car import dataset.car --name dataset\n"
                "zstd -dc backup.car.zst | blockfetch car import -",
    .options = options,
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_REPOSITORY,
    .run = run_car_import,
};
