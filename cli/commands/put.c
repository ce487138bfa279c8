#include "blockstore/store/reflink.h"
#include "cli/commands/destination.h"
#include "cli/commands/import_options.h"
#include "cli/files/nocopy.h"
#include "cli/ui/output.h"

#include <string.h>

static void report(const struct path_import *import, bool pinned)
{
    import_note_omissions(import);
    const struct cid_text cid = cid_format(&import->root.cid);
    output_result(json_pack("{ss sI sI sI sI sI sb}", "cid", cid.text,          //
                            "bytes", (json_int_t)import->progress.done_bytes,   //
                            "files", (json_int_t)import->file_count,            //
                            "blocks", (json_int_t)import->importer.block_count, //
                            "hidden", (json_int_t)import->skips.hidden,         //
                            "excluded", (json_int_t)import->skips.excluded,     //
                            "pinned", pinned),
                  "%s", cid.text);
}

static bool may_reflink(const struct invocation *invocation, const char *path)
{
    struct stat status;
    struct error refusal;
    return reflink_is_possible(invocation->config.repo) && reflink_is_possible(path) &&
           strcmp(path, "-") != 0 && strcmp(path, "/dev/stdin") != 0 && stat(path, &status) == 0 &&
           !S_ISFIFO(status.st_mode) && nocopy_check(invocation->client, path, &refusal);
}

static bool put(struct invocation *invocation, struct path_import *import, struct error *error)
{
    const char *path = invocation->arguments.items[0];
    const bool stores = !option_is_on(invocation, "hash-only");
    const bool pins = stores && !option_is_on(invocation, "no-pin");
    const bool refers = stores && option_is_on(invocation, "nocopy");
    struct pin_request pin;
    if (path[0] == '\0')
        return FAIL(error, STATUS_USAGE, "PATH is empty");
    if (!destination_pin_request(invocation, pins, &pin, error) ||
        !path_import_prepare(import, path, error))
        return false;
    struct client *client = NULL;
    if (stores) {
        client = invocation_client(invocation, error);
        if (client == NULL || (refers && !nocopy_check(client, path, error)))
            return false;
        import->files.only_hints = !refers && may_reflink(invocation, path);
        import->files.referrer = refers || import->files.only_hints ? client : NULL;
        import->importer.sink =
            client_sink(client, (struct sink_options){ .for_cache = !pins, .is_hashed = true });
    }
    const bool imported = import_path(import, path, error) && (!refers || nocopy_sync(path, error));
    pin.root = import->root.cid;
    if (!imported || (stores && !destination_commit(client, pins, &pin, error)))
        return false;
    report(import, pins);
    return true;
}

static bool run_put(struct invocation *invocation, struct error *error)
{
    struct path_import import;
    const bool done =
        import_options_read(invocation, false, &import, error) && put(invocation, &import, error);
    path_import_fini(&import);
    return done;
}

static const struct command_option options[] = {
    { "profile", 0, "NAME", "unixfs-v0-2015 (the default) or unixfs-v1-2025" },
    { "hidden", 'H', NULL, "Include names that start with a dot" },
    { "exclude", 0, "GLOB", "Leave out what matches; may be repeated" },
    { "dereference-symlinks", 'L', NULL, "Store what symlinks point to" },
    { "wrap", 'w', NULL, "Wrap it in a directory, so that its name is kept" },
    { "hash-only", 'n', NULL, "Print the CID and store nothing" },
    { "no-pin", 0, NULL, "Store it in the cache, from which it may be evicted" },
    { "nocopy", 0, NULL, "Leave the data in the files, which must not change" },
    PIN_OPTIONS,
    { "cid-version", 0, "0|1", "The version of the CIDs; 1 implies --raw-leaves" },
    { "raw-leaves", 0, NULL, "Store file data as raw blocks" },
    { "chunker", 0, "KIND", "size-N, or by content: buzhash, rabin[-MIN-AVG-MAX]" },
    { "trickle", 0, NULL, "Lay files out as trickle DAGs, not balanced ones" },
    { "hash", 0, "NAME", "blake3, blake2b-256 or the like (sha2-256)" },
    { "preserve-mode", 0, NULL, "Store permissions" },
    { "preserve-mtime", 0, NULL, "Store modification times" },
    { "recursive", 'r', NULL, "As in `ipfs add -r`; trees are stored without it" },
    { 0 },
};

const struct command command_put = {
    .name = "put",
    .arguments = "PATH|-",
    .summary = "Store and pin a file or tree, and print its CID",
    .details = "The CID is the one that `ipfs add -r` gives with the same options. It is\n"
               "printed once the content is safely on disk. Other peers can fetch it while a\n"
               "daemon runs. Repositories of blockfetch are always left out.",
    .examples = "blockfetch put video.mp4\n"
                "blockfetch put dataset --exclude '*.tmp' --name dataset\n"
                "blockfetch put --nocopy /mnt/archive\n"
                "blockfetch put -L snapshots/main\n"
                "tar c logs | blockfetch put -\n"
                "blockfetch put --hash-only --profile unixfs-v1-2025 dataset",
    .options = options,
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_REPOSITORY,
    .run = run_put,
};
