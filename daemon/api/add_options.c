#include "daemon/api/add_options.h"

#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_LINKS = 16384 }; // fit in a block, whatever the hash

bool add_profile(const struct rpc_arguments *options, struct import_profile *profile,
                 struct error *error)
{
    const char *chunker = option_text(options, "chunker");
    const struct import_options chosen = {
        .cid_version = option_text(options, "cid-version"),
        .chunker = chunker != NULL && chunker[0] != '\0' ? chunker : NULL,
        .hash = option_text(options, "hash"),
        .trickle = option_flag(options, "trickle", false),
        .has_raw_leaves = option_text(options, "raw-leaves") != NULL,
        .raw_leaves = option_flag(options, "raw-leaves", false),
        .preserves_metadata = option_flag(options, "preserve-mode", false) ||
                              option_flag(options, "preserve-mtime", false) ||
                              option_number(options, "mode", 0) != 0 ||
                              option_number(options, "mtime", 0) != 0,
    };
    if (!import_profile_choose(&chosen, profile, error))
        return false;
    const int64_t links = option_number(options, "max-file-links", profile->max_links);
    profile->max_links = (uint32_t)links;
    return (links >= 2 && links <= MAX_FILE_LINKS) ||
           FAIL(error, STATUS_USAGE, "max-file-links is from 2 to %d", MAX_FILE_LINKS);
}

enum part_kind add_part_kind(const struct multipart *part)
{
    const struct view type = buffer_view(&part->content_type);
    if (text_is_word(type, "application/x-directory") || text_is_word(type, "multipart/form-data"))
        return PART_DIRECTORY;
    return text_is_word(type, "application/symlink") ? PART_SYMLINK : PART_FILE;
}

// A mode is a Go FileMode, in which setuid, setgid and the sticky bit lie higher.
bool add_metadata(const struct rpc_arguments *options, enum part_kind kind, struct view field_name,
                  struct unixfs_metadata *metadata, struct error *error)
{
    const bool own_mode = option_flag(options, "preserve-mode", false);
    const bool own_mtime = option_flag(options, "preserve-mtime", false);
    const uint8_t *mark =
        field_name.length > 0 ? memchr(field_name.data, '?', field_name.length) : NULL;
    struct rpc_arguments own = { 0 };
    const bool is_parsed =
        mark == NULL || !(own_mode || own_mtime) ||
        arguments_parse(&own,
                        view_of(mark + 1, field_name.length - (size_t)(mark + 1 - field_name.data)),
                        error);
    const char *octal = option_text(&own, "mode");
    const uint64_t mode = !own_mode       ? (uint64_t)option_number(options, "mode", 0)
                          : octal != NULL ? strtoull(octal, NULL, 8)
                                          : 0;
    const struct rpc_arguments *times = own_mtime ? &own : options;
    const int64_t seconds = option_number(times, "mtime", 0);
    const int64_t nanoseconds = option_number(times, "mtime-nsecs", 0);
    *metadata = (struct unixfs_metadata){
        .mode = (uint32_t)((mode & 0777) | (mode >> 12 & 06000) | (mode >> 11 & 01000)),
        .has_mtime = own_mtime ? option_text(&own, "mtime") != NULL : seconds != 0,
        .mtime_seconds = seconds,
        .mtime_nanoseconds = (uint32_t)nanoseconds,
    };
    metadata->has_mode =
        kind == PART_DIRECTORY ? mode != 0 : kind == PART_FILE && metadata->mode != 0;
    arguments_fini(&own);
    return is_parsed &&
           ((nanoseconds >= 0 && nanoseconds < 1000000000 &&
             (nanoseconds == 0 || metadata->has_mtime)) ||
            FAIL(error, STATUS_USAGE, "mtime-nsecs needs mtime, and is below 1000000000"));
}
