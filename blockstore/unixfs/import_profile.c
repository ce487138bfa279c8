#include "blockstore/unixfs/import_profile.h"

#include "runtime/base/memory.h"

#include <string.h>

static const struct import_profile profiles[] = {
    { .name = "unixfs-v0-2015",
      .prefix = { 0, CODEC_DAG_PB, HASH_SHA2_256, SHA2_256_BYTES },
      .raw_leaves = false,
      .chunker = { CHUNKER_FIXED, 256 * KIB, 256 * KIB, 0 },
      .max_links = 174,
      .measure = MEASURE_NAMES_AND_CIDS },
    { .name = "unixfs-v1-2025",
      .prefix = { 1, CODEC_DAG_PB, HASH_SHA2_256, SHA2_256_BYTES },
      .raw_leaves = true,
      .chunker = { CHUNKER_FIXED, MIB, MIB, 0 },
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
    const bool needs_version_1 = profile->prefix.hash != HASH_SHA2_256;
    const char *version =
        options->cid_version == NULL && needs_version_1 ? "1" : options->cid_version;
    if (version == NULL)
        return true;
    if (strcmp(version, "0") != 0 && strcmp(version, "1") != 0)
        return FAIL(error, STATUS_USAGE, "--cid-version is 0 or 1, not \"%s\"", version);
    if (version[0] == '0' && needs_version_1)
        return FAIL(error, STATUS_USAGE, "--cid-version 0 has no hash but sha2-256");
    profile->prefix.version = version[0] == '1';
    if (options->profile == NULL)
        profile->raw_leaves = profile->prefix.version == 1;
    return true;
}

static bool apply_hash(const char *name, struct cid_prefix *prefix, struct error *error)
{
    return name == NULL || hash_by_name(name, &prefix->hash, &prefix->digest_length, error) ||
           FAIL_WITHIN(error, "--hash");
}

bool import_profile_choose(const struct import_options *options, struct import_profile *profile,
                           struct error *error)
{
    if (!find_profile(options->profile, profile, error) ||
        !apply_hash(options->hash, &profile->prefix, error) ||
        !apply_cid_version(options, profile, error) ||
        (options->chunker != NULL && !chunker_parse(options->chunker, &profile->chunker, error)))
        return false;
    profile->trickle = options->trickle;
    if (options->preserves_metadata || options->has_raw_leaves)
        profile->raw_leaves = options->raw_leaves;
    return !(options->preserves_metadata && profile->raw_leaves) ||
           FAIL(error, STATUS_USAGE,
                "--raw-leaves cannot go with --preserve-mode or --preserve-mtime: a raw block has "
                "no place for them");
}
