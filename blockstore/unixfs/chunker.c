#include "blockstore/unixfs/chunker.h"

#include "blockstore/unixfs/buzhash_table.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { BUZHASH_WINDOW = 32, RABIN_WINDOW = 16, RABIN_DEGREE = 53, DEFAULT_BYTES = 256 << 10 };

// Over GF(2); Kubo's IpfsRabinPoly, from chunker/rabin.go in https://github.com/ipfs/boxo.
#define RABIN_POLYNOMIAL UINT64_C(17437180132763653)

// The window is as long as a word, so a byte that leaves it has been rotated back to its start.
static size_t find_buzhash_end(struct view data, size_t end, uint32_t mask)
{
    uint32_t hash = 0;
    for (size_t i = end - BUZHASH_WINDOW; i < end; i++)
        hash = (hash << 1 | hash >> 31) ^ buzhash_table[data.data[i]];
    for (; (hash & mask) != 0 && end < data.length; end++)
        hash = (hash << 1 | hash >> 31) ^ buzhash_table[data.data[end - BUZHASH_WINDOW]] ^
               buzhash_table[data.data[end]];
    return (hash & mask) == 0 ? end : 0;
}

// For each byte: what reduces it when it overflows the degree, and what it has become on leaving
// the window.
static uint64_t rabin_overflow[256], rabin_leaving[256];

static uint64_t rabin_shifted(uint64_t value, unsigned bits)
{
    while (bits-- > 0)
        value = value << 1 ^ (value >> (RABIN_DEGREE - 1) ? RABIN_POLYNOMIAL : 0);
    return value;
}

static void fill_rabin_tables(void)
{
    for (uint64_t byte = 0; byte < 256; byte++) {
        rabin_overflow[byte] = rabin_shifted(byte, RABIN_DEGREE) | byte << RABIN_DEGREE;
        rabin_leaving[byte] = rabin_shifted(byte, 8 * RABIN_WINDOW);
    }
}

static uint64_t rabin_append(uint64_t hash, uint64_t change)
{
    return hash << 8 ^ change ^ rabin_overflow[hash >> (RABIN_DEGREE - 8)];
}

static size_t find_rabin_end(struct view data, size_t end, uint32_t mask)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_rabin_tables);
    uint64_t hash = 0;
    for (size_t i = end - RABIN_WINDOW; i < end; i++)
        hash = rabin_append(hash, data.data[i]);
    for (; (hash & mask) != 0 && end < data.length; end++)
        hash = rabin_append(hash, data.data[end] ^ rabin_leaving[data.data[end - RABIN_WINDOW]]);
    return (hash & mask) == 0 ? end : 0;
}

size_t chunker_find_end(const struct chunker *chunker, struct view data, size_t searched)
{
    const size_t first = MAX(searched, chunker->min_bytes);
    size_t end = 0;
    if (first <= data.length && chunker->kind != CHUNKER_FIXED)
        end = chunker->kind == CHUNKER_RABIN ? find_rabin_end(data, first, chunker->mask)
                                             : find_buzhash_end(data, first, chunker->mask);
    return end == 0 && data.length == chunker->max_bytes ? data.length : end;
}

// Takes "-N", or "-LABEL:N" if there is a label.
static bool take_size(const char **text, const char *label, uint64_t *bytes)
{
    if (**text != '-')
        return false;
    const char *start = *text + 1;
    if (text_starts_with(view_of_string(start), label))
        start += strlen(label);
    *text = strchrnul(start, '-');
    char *number = view_copy_string(view_of(start, (size_t)(*text - start)));
    struct error ignored;
    const bool is_valid = text_to_size(number, bytes, &ignored) && *bytes <= CHUNK_MAX_BYTES;
    free(number);
    return is_valid;
}

// Kubo takes an average under 48, and then never cuts.
static bool parse_rabin(const char *rest, struct chunker *chunker)
{
    uint64_t min = 0;
    uint64_t average = DEFAULT_BYTES;
    uint64_t max = 0;
    if (strchr(rest, '-') != strrchr(rest, '-')) {
        if (!take_size(&rest, "min:", &min) || !take_size(&rest, "avg:", &average) ||
            !take_size(&rest, "max:", &max))
            return false;
    } else {
        if (*rest != '\0' && !take_size(&rest, "", &average))
            return false;
        min = average / 3;
        max = average + average / 2;
    }
    if (*rest != '\0' || min < RABIN_WINDOW || min >= average || average >= max ||
        max > CHUNK_MAX_BYTES)
        return false;
    const uint32_t mask = UINT32_MAX >> (__builtin_clz((uint32_t)average) + 1);
    *chunker = (struct chunker){ CHUNKER_RABIN, (uint32_t)min, (uint32_t)max, mask };
    return true;
}

bool chunker_parse(const char *text, struct chunker *chunker, struct error *error)
{
    const char *rest = strchrnul(text, '-');
    const struct view name = view_of(text, (size_t)(rest - text));
    if (text_is_word(name, "rabin"))
        return parse_rabin(rest, chunker) ||
               FAIL(error, STATUS_USAGE,
                    "--chunker is rabin-MIN-AVG-MAX, with %d <= MIN < AVG < MAX <= %d, or "
                    "rabin-AVG, whose MIN is AVG/3 and MAX is AVG*1.5; not \"%s\"",
                    RABIN_WINDOW, CHUNK_MAX_BYTES, text);
    if (text_is_word(view_of_string(text), "buzhash")) {
        *chunker = (struct chunker){ CHUNKER_BUZHASH, 128 * KIB, 512 * KIB, 128 * KIB - 1 };
        return true;
    }
    uint64_t bytes = DEFAULT_BYTES;
    if (!(text_is_word(name, "size") ? take_size(&rest, "", &bytes)
                                     : text_is_word(name, "default")) ||
        *rest != '\0' || bytes == 0)
        return FAIL(error, STATUS_USAGE,
                    "--chunker is size-N, with N from 1 to %d, or buzhash or rabin; not \"%s\"",
                    CHUNK_MAX_BYTES, text);
    *chunker = (struct chunker){ CHUNKER_FIXED, (uint32_t)bytes, (uint32_t)bytes, 0 };
    return true;
}
