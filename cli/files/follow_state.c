#include "cli/files/follow_state.h"

#include "cli/files/safe_path.h"
#include "runtime/base/file.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

char *follow_state_name(const char *output_name)
{
    return memory_printf(".%s.blockfetch-follow", output_name);
}

bool follow_state_decode(struct view bytes, struct follow_state *state)
{
    follow_state_fini(state);
    struct view paths = bytes;
    struct view line;
    if (!view_take_line(&paths, &line))
        return false;
    state->fields = json_loadb((const char *)line.data, line.length, 0, NULL);
    if (!json_is_object(state->fields) || (paths.length > 0 && paths.data[paths.length - 1] != 0))
        return false;
    buffer_append(&state->paths, paths);
    return true;
}

void follow_state_encode(const struct follow_state *state, struct buffer *out)
{
    buffer_append_json(out, json_incref(state->fields));
    buffer_append_byte(out, '\n');
    buffer_append(out, buffer_view(&state->paths));
}

bool follow_state_load(const char *file, struct follow_state *state, struct error *error)
{
    struct buffer bytes = { 0 };
    struct stat status;
    const bool exists = stat(file, &status) == 0 && file_load(file, (size_t)status.st_size, &bytes);
    const bool loaded =
        (exists || errno == ENOENT || FAIL_ERRNO(error, STATUS_STORAGE, "read %s", file)) &&
        (follow_state_decode(exists ? buffer_view(&bytes) : view_of_string("{}\n"), state) ||
         FAIL(error, STATUS_INVALID,
              "%s is damaged; remove it and add --update to start afresh, though what earlier "
              "versions wrote then stays",
              file));
    buffer_fini(&bytes);
    return loaded;
}

bool follow_state_save(const char *file, const struct follow_state *state, struct error *error)
{
    struct buffer bytes = { 0 };
    follow_state_encode(state, &bytes);
    const bool saved = file_replace(file, buffer_view(&bytes)) ||
                       FAIL_ERRNO(error, STATUS_STORAGE, "write %s", file);
    buffer_fini(&bytes);
    return saved;
}

void follow_state_fini(struct follow_state *state)
{
    json_decref(state->fields);
    buffer_fini(&state->paths);
    *state = (struct follow_state){ 0 };
}

// With the time of its making, since a number is soon used again.
struct output_identity output_identity_of(const char *output)
{
    struct output_identity identity = { "" };
    struct statx status = { 0 };
    if (statx(AT_FDCWD, output, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) == 0)
        snprintf(identity.text, sizeof identity.text, "%" PRIu64 " %" PRId64 ".%09" PRIu32,
                 (uint64_t)status.stx_ino, (int64_t)status.stx_btime.tv_sec,
                 status.stx_btime.tv_nsec);
    return identity;
}

bool follow_state_describes(const struct follow_state *state, const char *output)
{
    return strcmp(output_identity_of(output).text, field_text(state->fields, "identity")) == 0;
}

struct path_listing {
    struct buffer *paths;
    struct filter *filter;
    struct safe_path *parent; // of the output
    const char *name;
};

// An entry's context.
struct listed_directory {
    struct safe_path *path;
    enum selection selection;
};

// The output tells which entries are directories, so that no file's block is fetched.
static enum walk_choice list_entry(void *context, struct entry *entry, struct error *error)
{
    const struct path_listing *listing = context;
    const struct listed_directory *above = entry->parent != NULL ? entry->parent->context : NULL;
    struct safe_path *parent = above != NULL ? above->path : listing->parent;
    const char *name = above != NULL ? (const char *)entry->name.data : listing->name;
    struct stat status;
    if (!safe_path_stat(parent, name, &status, error))
        return CHOOSE_FAIL;
    const bool is_directory = S_ISDIR(status.st_mode);
    const enum selection selection = filter_select_entry(
        listing->filter, entry, above != NULL ? above->selection : SELECTED, is_directory);
    if (status.st_mode == 0 || selection == EXCLUDED ||
        (selection == UNSELECTED && !is_directory && above != NULL))
        return CHOOSE_SKIP;
    entry_path(entry, listing->paths);
    buffer_append(listing->paths, is_directory ? view_of("/", 2) : view_of("", 1));
    if (!is_directory)
        return CHOOSE_SKIP;
    struct listed_directory *directory = entry->context = NEW(struct listed_directory);
    *directory =
        (struct listed_directory){ safe_path_new(parent, name, OPEN_DIRECTORY), selection };
    return CHOOSE_FETCH;
}

static void release_directory(void *context, struct entry *entry)
{
    (void)context;
    struct listed_directory *directory = entry->context;
    safe_path_free(directory->path);
    free(directory);
}

static bool pass_over(void *context, struct reader *reader, const struct read_item *item,
                      struct error *error)
{
    (void)context, (void)reader, (void)item, (void)error;
    return true;
}

bool follow_state_add_paths(struct follow_state *state, struct resolved_ref *version,
                            const char *output, struct filter *filter, struct error *error)
{
    static const struct read_hooks hooks = { .choose_entry = list_entry,
                                             .release = release_directory };
    char *name = NULL;
    struct safe_path *parent = safe_path_open_parent(output, &name, error);
    struct path_listing listing = { &state->paths, filter, parent, name };
    const struct read_options options = {
        .name = ".", .levels = READ_ALL_LEVELS, .hooks = &hooks, .context = &listing
    };
    const bool listed =
        parent != NULL &&
        resolved_ref_read(version, options, &(struct read_visitor){ .visit = pass_over }, error);
    safe_path_free(parent);
    free(name);
    return listed;
}
