#include "cli/commands/reference.h"
#include "cli/files/extract/ordered_output.h"

static bool run_cat(struct invocation *invocation, struct error *error)
{
    uint64_t offset = 0;
    uint64_t length = UINT64_MAX;
    const enum keep keep = option_is_on(invocation, "no-store") ? KEEP_NOTHING : KEEP_CACHED;
    struct resolved_ref content = { 0 };
    const bool done =
        option_size(invocation, "offset", &offset, error) &&
        option_size(invocation, "length", &length, error) &&
        reference_open_whole(&content, invocation, invocation->arguments.items[0], keep, error) &&
        ordered_output_send_file(&content, offset, length, UINT64_MAX, error);
    resolved_ref_close(&content);
    return done;
}

const struct command command_cat = {
    .name = "cat",
    .arguments = "REF",
    .summary = "Write a file to stdout",
    .details = "Only the blocks that the range needs are fetched, and each is checked before\n"
               "any of it is written.",
    .examples = "blockfetch cat CID/README.md\n"
                "blockfetch cat CID --offset 1GiB --length 4096",
    .options =
        (const struct command_option[]){
            { "offset", 0, "SIZE", "Start at this byte" },
            { "length", 0, "SIZE", "Write at most this many bytes" },
            { "no-store", 0, NULL, "Keep no copy of the file data in the repository" },
            { 0 },
        },
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_cat,
};
