#include "blockstore/unixfs/import_profile.h"

#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <string.h>

static const struct import_profile profiles[] = {
    { .name = "unixfs-v0-2015",
      .cid_version = 0,
      .raw_leaves = false,
      .chunk_bytes = 256 * KIB,
      .max_links = 174,
      .measure = MEASURE_NAMES_AND_CIDS },
    { .name = "unixfs-v1-2025",
      .cid_version = 1,
      .raw_leaves = true,
      .chunk_bytes = MIB,
      .max_links = 1024,
      .measure = MEASURE_BLOCK },
};

static bool find_profile(const char *name, struct import_profile *profile, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        if (name == NULL || strcmp(name, profiles[i].name) == 0) {
            *profile = profiles[i];
            return true;
        }
    }
    return FAIL(error, STATUS_USAGE, "\"%s\" is not a profile: use %s or %s", name,
                profiles[0].name, profiles[1].name);
}

static bool apply_cid_version(const struct import_options *options, struct import_profile *profile,
                              struct error *error)
{
    const char *version = options->cid_version;
    if (version == NULL)
        return true;
    if (strcmp(version, "0") != 0 && strcmp(version, "1") != 0)
        return FAIL(error, STATUS_USAGE, "--cid-version is 0 or 1, not \"%s\"", version);
    profile->cid_version = version[0] == '1';
    if (options->profile == NULL)
        profile->raw_leaves = profile->cid_version == 1;
    return true;
}

static bool apply_chunker(const char *chunker, struct import_profile *profile, struct error *error)
{
    static const char prefix[] = "size-";
    if (chunker == NULL)
        return true;
    uint64_t bytes = 0;
    if (strncmp(chunker, prefix, strlen(prefix)) != 0 ||
        !text_to_size(chunker + strlen(prefix), &bytes, error) || bytes == 0 ||
        bytes > IMPORT_MAX_CHUNK_BYTES)
        return FAIL(error, STATUS_USAGE, "--chunker is size-N, with N from 1 to %d, not \"%s\"",
                    IMPORT_MAX_CHUNK_BYTES, chunker);
    profile->chunk_bytes = (uint32_t)bytes;
    return true;
}

bool import_profile_choose(const struct import_options *options, struct import_profile *profile,
                           struct error *error)
{
    if (!find_profile(options->profile, profile, error) ||
        !apply_cid_version(options, profile, error) ||
        !apply_chunker(options->chunker, profile, error))
        return false;
    if (options->preserves_metadata || options->has_raw_leaves)
        profile->raw_leaves = options->raw_leaves;
    return !(options->preserves_metadata && profile->raw_leaves) ||
           FAIL(error, STATUS_USAGE,
                "--raw-leaves cannot go with --preserve-mode or --preserve-mtime: a raw block has "
                "no place for them");
}
