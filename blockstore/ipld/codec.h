// The multicodecs (https://github.com/multiformats/multicodec) that we know by name.
#pragma once

#include "runtime/base/error.h"

#include <stdint.h>

enum {
    CODEC_CBOR = 0x51,
    CODEC_RAW = 0x55,
    CODEC_DAG_PB = 0x70,
    CODEC_DAG_CBOR = 0x71,
    CODEC_LIBP2P_KEY = 0x72,
    CODEC_DAG_JOSE = 0x85,
    CODEC_DAG_JSON = 0x0129,
    CODEC_JSON = 0x0200,
};

struct codec {
    uint64_t code;
    const char *name;
    bool is_supported; // we can follow its links, so its blocks can be pinned and exported
};

// Both give NULL for one that we do not know.
const struct codec *codec_by_code(uint64_t code);
const struct codec *codec_by_name(const char *name);
// The same for what a user gave. Fails with STATUS_USAGE.
MUST_CHECK bool codec_parse(const char *name, uint64_t *code, struct error *error);
