// The delta protocol: the first part of the input is a query to a sender, and the others are a
// sender's answers to a receiver that has an older version of the block.
#include "tests/fuzz/fuzz.h"
#include "tests/support/old_bytes.h"

enum { LINES = 2000 };

static struct block *version(bool is_new)
{
    struct buffer text = { 0 };
    for (unsigned line = 0; line < LINES; line++)
        buffer_printf(&text, is_new && line / 20 == 30 ? "edited line %u\n" : "line %u\n",
                      line * 7919);
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, buffer_view(&text));
    struct block *block = block_new(&cid, buffer_view(&text), NULL);
    buffer_fini(&text);
    return block;
}

// With `honest`, the answers are the sender's, and are added to it.
static bool run_exchange(const struct parts *parts, struct buffer *honest)
{
    struct block *before = version(false);
    struct block *block = version(true);
    struct buffer answer = { 0 };
    const struct view query = parts_at(parts, 0);
    const bool is_answered = query_answer(block, query, true, &answer);
    REQUIRE(is_answered == (answer.length > 0));
    REQUIRE(answer.length <= block->data.length + 8 * query.length);
    REQUIRE(query_compressed_bytes(query, block->data.length) <= block->data.length);

    struct indexed_bytes old;
    indexed_bytes_init(&old, before->data);
    struct rebuild rebuild = { .cid = block->cid };
    for (size_t round = 1; rebuild.state == REBUILD_ASKING; round++) {
        answer_rebuild(&rebuild, block, &answer);
        if (honest != NULL) {
            buffer_append(honest, LITERAL(PART_SEPARATOR));
            buffer_append(honest, buffer_view(&answer));
        }
        rebuild_from(&rebuild, &old,
                     honest != NULL ? buffer_view(&answer) : parts_at(parts, round));
        REQUIRE(round <= 6);
    }
    const bool is_done = rebuild.state == REBUILD_DONE;
    REQUIRE(is_done ? view_equal(rebuild.block->data, block->data) : rebuild.block == NULL);
    rebuild_fini(&rebuild);
    indexed_bytes_fini(&old);
    buffer_fini(&answer);
    block_release(before);
    block_release(block);
    return is_answered && is_done;
}

static bool run_delta(struct view input)
{
    struct parts parts = parts_of(input);
    const bool is_valid = run_exchange(&parts, NULL);
    parts_fini(&parts);
    return is_valid;
}

static void seed_delta(struct seeds *seeds)
{
    const struct view queries[] = { LITERAL("\1\0"), LITERAL("\1\1\x20\3\1\x7f\5\x40"),
                                    LITERAL("\1\2\1\x7f\5\xff\1") };
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        struct parts parts = parts_of(queries[i]);
        buffer_append(&seeds->draft, queries[i]);
        REQUIRE(run_exchange(&parts, &seeds->draft));
        parts_fini(&parts);
        seeds_add_draft(seeds);
    }
}

const struct fuzz_target delta_target = { "delta", run_delta, seed_delta };
