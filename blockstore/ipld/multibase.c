#include "blockstore/ipld/multibase.h"

#include "runtime/base/memory.h"

#include <ctype.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

static const char *alphabet_of(enum base base)
{
    switch (base) {
    case BASE_32:
        return "abcdefghijklmnopqrstuvwxyz234567";
    case BASE_36:
        return "0123456789abcdefghijklmnopqrstuvwxyz";
    case BASE_58:
        break;
    }
    return "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
}

// Base 32 regroups bits. Returns whether what is left over is only zero padding.
static bool regroup_bits(struct view digits, unsigned from, unsigned to, struct buffer *out)
{
    uint32_t pending = 0;
    unsigned count = 0;
    for (size_t i = 0; i < digits.length; i++) {
        pending = pending << from | digits.data[i];
        for (count += from; count >= to; count -= to)
            buffer_append_byte(out, (uint8_t)(pending >> (count - to) & ((1U << to) - 1)));
        pending &= (1U << count) - 1;
    }
    if (count > 0 && from > to)
        buffer_append_byte(out, (uint8_t)(pending << (to - count)));
    return pending == 0 && count < from;
}

// The greatest power of the radix that fits in 32 bits.
static uint32_t limb_base_of(uint32_t radix)
{
    uint64_t power = radix;
    while (power * radix <= UINT32_MAX)
        power *= radix;
    return (uint32_t)power;
}

static void append_limbs(const uint32_t *limbs, size_t count, uint32_t radix, struct buffer *out)
{
    const uint32_t limb_base = limb_base_of(radix);
    for (size_t i = count; i-- > 0;) {
        uint8_t digits[8];
        size_t length = 0;
        uint32_t limb = limbs[i];
        for (uint32_t place = 1; i + 1 == count ? limb > 0 : place < limb_base; place *= radix) {
            digits[sizeof digits - ++length] = (uint8_t)(limb % radix);
            limb /= radix;
        }
        buffer_append(out, view_of(digits + sizeof digits - length, length));
    }
}

// Base 36 and 58 treat the bytes as one number, and keep its leading zeroes as digits. The work is
// quadratic, so digits are taken and made several at a time.
static void convert_radix(struct view digits, uint32_t from, uint32_t to, struct buffer *out)
{
    for (size_t i = 0; i < digits.length && digits.data[i] == 0; i++)
        buffer_append_byte(out, 0);

    const uint32_t limb_base = limb_base_of(to);
    uint32_t *limbs = memory_zeroed(digits.length + 1, sizeof *limbs); // least significant first
    size_t count = 0;
    for (size_t i = 0; i < digits.length;) {
        uint64_t carry = 0;
        uint64_t scale = 1;
        for (; i < digits.length && scale * from <= UINT32_MAX; scale *= from)
            carry = carry * from + digits.data[i++];
        for (size_t j = 0; j < count || carry > 0; j++) {
            carry += limbs[j] * scale;
            limbs[j] = (uint32_t)(carry % limb_base);
            carry /= limb_base;
            count += j == count;
        }
    }
    append_limbs(limbs, count, to, out);
    free(limbs);
}

void base_encode(enum base base, struct view bytes, struct buffer *out)
{
    const char *alphabet = alphabet_of(base);
    const size_t start = out->length;
    if (base == BASE_32)
        regroup_bits(bytes, 8, 5, out);
    else
        convert_radix(bytes, 256, (uint32_t)strlen(alphabet), out);
    for (size_t i = start; i < out->length; i++)
        out->data[i] = (uint8_t)alphabet[out->data[i]];
}

bool base_decode(enum base base, struct view text, struct buffer *out)
{
    const char *alphabet = alphabet_of(base);
    const size_t radix = strlen(alphabet);
    uint8_t digits[MULTIBASE_MAX_TEXT];
    if (text.length > sizeof digits)
        return false;
    for (size_t i = 0; i < text.length; i++) {
        const int letter = base == BASE_58 ? text.data[i] : tolower(text.data[i]);
        const char *found = letter == 0 ? NULL : strchr(alphabet, letter);
        if (found == NULL)
            return false;
        digits[i] = (uint8_t)(found - alphabet);
    }
    if (base == BASE_32)
        return regroup_bits(view_of(digits, text.length), 5, 8, out);
    convert_radix(view_of(digits, text.length), (uint32_t)radix, 256, out);
    return true;
}

bool multibase_decode(struct view text, struct buffer *out)
{
    struct view prefix;
    if (!view_take(&text, 1, &prefix))
        return false;
    const char *letters = (const char *)text.data;
    uint8_t *bytes = buffer_reserve(out, text.length);
    size_t length = 0;
    int result = -1;
    switch (prefix.data[0]) {
    case 'b':
    case 'B':
    case 'k':
    case 'K':
    case 'z':
        return base_decode((enum base)tolower(prefix.data[0]), text, out);
    case 'f':
    case 'F':
        result = sodium_hex2bin(bytes, text.length, letters, text.length, NULL, &length, NULL);
        break;
    case 'm':
    case 'M':
        result = sodium_base642bin(bytes, text.length, letters, text.length, "=", &length, NULL,
                                   sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
        break;
    case 'u':
    case 'U':
        result = sodium_base642bin(bytes, text.length, letters, text.length, "=", &length, NULL,
                                   sodium_base64_VARIANT_URLSAFE_NO_PADDING);
        break;
    default:
        break;
    }
    out->length += length;
    return result == 0;
}
