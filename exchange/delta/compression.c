#include "exchange/delta/compression.h"

#include "runtime/base/memory.h"

#include <zstd.h>

enum { SAMPLES = 16, SAMPLE_BYTES = 64, LEVEL = 3 };

// Counts pairs of equal bytes: one in 256 is, of random ones.
bool compression_may_pay(struct view data)
{
    const size_t sampled = (size_t)SAMPLES * SAMPLE_BYTES;
    if (data.length < sampled)
        return true;
    uint16_t seen[256] = { 0 };
    size_t equal_pairs = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        const uint8_t *bytes = data.data + data.length / SAMPLES * sample;
        for (size_t i = 0; i < SAMPLE_BYTES; i++)
            equal_pairs += seen[bytes[i]]++;
    }
    return equal_pairs > sampled * sampled / 2 / 256 * 9 / 8;
}

bool compression_pack(struct view data, struct view prefix, struct buffer *out)
{
    const size_t most = data.length - data.length / 30;
    ZSTD_CCtx *context = memory_require(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_refPrefix(context, prefix.data, prefix.length);
    const size_t length =
        ZSTD_compress2(context, buffer_reserve(out, most + 1), most, data.data, data.length);
    ZSTD_freeCCtx(context);
    out->length += ZSTD_isError(length) ? 0 : length;
    return !ZSTD_isError(length);
}

uint64_t compression_declared_bytes(struct view frame)
{
    return ZSTD_getFrameContentSize(frame.data, frame.length);
}

bool compression_unpack(struct view frame, struct view prefix, uint8_t *out, size_t size)
{
    // The library also reads its formats from before 1.0, with decoders that are no longer kept up.
    if (!view_starts_with(frame, view_of("\x28\xb5\x2f\xfd", 4)) ||
        ZSTD_findFrameCompressedSize(frame.data, frame.length) != frame.length)
        return false;
    ZSTD_DCtx *context = memory_require(ZSTD_createDCtx());
    ZSTD_DCtx_refPrefix(context, prefix.data, prefix.length);
    const size_t length = ZSTD_decompressDCtx(context, out, size, frame.data, frame.length);
    ZSTD_freeDCtx(context);
    return length == size;
}
