#include "cli/commands/import_options.h"

#include "cli/ui/output.h"

#include <inttypes.h>
#include <unistd.h>

bool import_options_read(const struct invocation *invocation, bool is_for_share,
                         struct path_import *import, struct error *error)
{
    *import = (struct path_import){
        .filter = { .skips_special_files = is_for_share,
                    .include_hidden = option_is_on(invocation, "hidden"),
                    .follows_symlinks = option_is_on(invocation, "dereference-symlinks") },
        .allows_only_symlinks = option_value(invocation, "dereference-symlinks") != NULL,
        .preserve_mode = is_for_share || option_is_on(invocation, "preserve-mode"),
        .preserve_mtime = is_for_share || option_is_on(invocation, "preserve-mtime"),
        .wrap = option_is_on(invocation, "wrap"),
        .needs_total = output_is_json() || isatty(STDERR_FILENO),
        .progress.observer = &terminal_observer,
    };
    path_globs_init(&import->filter.excludes, option_values(invocation, "exclude"),
                    invocation->arguments.items[0]);
    const struct import_options options = {
        .profile = option_value(invocation, "profile"),
        .cid_version = option_value(invocation, "cid-version"),
        .chunker = option_value(invocation, "chunker"),
        .hash = option_value(invocation, "hash"),
        .trickle = option_is_on(invocation, "trickle"),
        .has_raw_leaves = option_values(invocation, "raw-leaves")->count > 0,
        .raw_leaves = option_is_on(invocation, "raw-leaves"),
        .preserves_metadata = import->preserve_mode || import->preserve_mtime,
    };
    return import_profile_choose(&options, &import->importer.profile, error);
}

static void note_count(const char *field, uint64_t count, const char *one, const char *several)
{
    if (count > 0)
        output_note(json_pack("{sI}", field, (json_int_t)count), "%" PRIu64 " %s", count,
                    count == 1 ? one : several);
}

void import_note_omissions(const struct path_import *import)
{
    const uint64_t hidden = import->skips.hidden;
    if (hidden > 0)
        output_note(json_pack("{sI}", "hidden", (json_int_t)hidden),
                    "left out %" PRIu64 " hidden %s; --hidden includes %s", hidden,
                    hidden == 1 ? "entry" : "entries", hidden == 1 ? "it" : "them");
    for (size_t i = 0; i < import->skips.repositories.count; i++) {
        const char *path = import->skips.repositories.items[i];
        output_note(json_set_name(json_object(), "repository", view_of_string(path)),
                    "left out %s: a blockfetch repository is never stored", path);
    }
    for (size_t i = 0; i < import->filter.excludes.count; i++) {
        const struct path_glob *glob = &import->filter.excludes.items[i];
        if (!glob->has_matched)
            output_note(json_set_name(json_object(), "unmatched", view_of_string(glob->text)),
                        "--exclude '%s' matched nothing", glob->text);
    }
    note_count("special", import->skips.special, "socket, FIFO or device is left out",
               "sockets, FIFOs or devices are left out");
    note_count(
        "leaving_symlinks", import->leaving_symlinks,
        "symlink leads out of the tree and is stored as a link; -L stores what it points to",
        "symlinks lead out of the tree and are stored as links; -L stores what they point to");
    note_count("executables", import->lost_modes,
               "executable file is stored without its mode; --preserve-mode keeps it",
               "executable files are stored without their mode; --preserve-mode keeps it");
}
