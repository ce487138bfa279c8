#include "blockstore/ipld/codec.h"

#include "runtime/base/memory.h"

#include <strings.h>

static const struct codec codecs[] = {
    { CODEC_RAW, "raw", true },
    { CODEC_DAG_PB, "dag-pb", true },
    { CODEC_DAG_CBOR, "dag-cbor", true },
    { CODEC_DAG_JSON, "dag-json", true },
    { CODEC_DAG_JOSE, "dag-jose", true },
    { CODEC_CBOR, "cbor", true },
    { CODEC_JSON, "json", true },
    { CODEC_LIBP2P_KEY, "libp2p-key", false },
    { 0x78, "git-raw", false },
    { 0x86, "dag-cose", false },
    { 0x90, "eth-block", false },
    { 0xb0, "bitcoin-block", false },
    { 0xc0, "zcash-block", false },
    { 0x0202, "car", false },
    { 0xf101, "fil-commitment-unsealed", false },
    { 0xf102, "fil-commitment-sealed", false },
};

const struct codec *codec_by_code(uint64_t code)
{
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        if (codecs[i].code == code)
            return &codecs[i];
    return NULL;
}

const struct codec *codec_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        if (strcasecmp(codecs[i].name, name) == 0)
            return &codecs[i];
    return NULL;
}

bool codec_parse(const char *name, uint64_t *code, struct error *error)
{
    const struct codec *codec = codec_by_name(name);
    *code = codec != NULL ? codec->code : 0;
    return codec != NULL ||
           FAIL(error, STATUS_USAGE, "blockfetch does not know the codec \"%s\"", name);
}
