#include "blockstore/ipld/blake3.h"

#include "tests/support/random.h"
#include "tests/support/shell.h"

#include <sodium.h>
#include <stdio.h>

TestSuite(blake3, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

Test(blake3, every_shape_of_tree_has_the_digest_that_b3sum_gives)
{
    static const size_t boundaries[] = { 1,        64,        128,       KIB,       2 * KIB,
                                         3 * KIB,  4 * KIB,   7 * KIB,   8 * KIB,   9 * KIB,
                                         31 * KIB, 256 * KIB, 512 * KIB, 777 * KIB, 2 * MIB };
    static uint8_t data[2 * MIB + 1];
    random_fill(&(struct random){ 1 }, data, sizeof data);
    FILE *file = fopen("data", "w");
    cr_assert(file != NULL && fwrite(data, sizeof data, 1, file) == 1 && fclose(file) == 0);
    for (size_t i = 0; i < 3 * COUNT_OF(boundaries); i++) {
        const size_t length = boundaries[i / 3] + i % 3 - 1;
        uint8_t digest[BLAKE3_DIGEST_BYTES];
        char hex[2 * sizeof digest + 1];
        blake3(view_of(data, length), digest);
        sodium_bin2hex(hex, sizeof hex, digest, sizeof digest);
        const char *expected = run_ok("head -c %zu data | b3sum --no-names -l 128", length);
        cr_assert_str_eq(hex, expected, "%zu bytes", length);
    }
}
