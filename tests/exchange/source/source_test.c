#include "exchange/source/source.h"
#include "tests/support/random.h"
#include "tests/support/shell.h"
#include "tests/support/virtual_runtime.h"

#include <stdlib.h>

TestSuite(source, .timeout = 30);

static size_t blocks_reported, faults_reported;

static bool hear(struct source_observer *observer, const struct source_report *report)
{
    (void)observer;
    if (report->news == SOURCE_BLOCK) {
        cr_assert(cid_matches(&report->block->cid, report->block->data));
        blocks_reported++;
    } else {
        cr_assert_eq(report->news, SOURCE_MISBEHAVED);
        assert_contains(report->reason, "wrong data for baf");
        faults_reported++;
    }
    return true;
}

static void free_source(struct source *source)
{
    free(source);
}

static struct source *new_source(struct runtime *runtime)
{
    static const struct source_kind kind = { .free = free_source };
    static struct source_observer observer = { .report = hear };
    struct source *source = NEW(struct source);
    source_init(source, &kind, runtime, "test", (struct source_limits){ 0 });
    source->observer = &observer;
    return source;
}

static void receive(struct source *source, size_t size, bool is_wrong)
{
    struct blob *data = blob_new(size);
    random_fill(&(struct random){ size }, data->data, size);
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, blob_view(data));
    data->data[size / 2] ^= is_wrong;
    source_receive(source, &cid, blob_view(data), data);
    blob_release(data);
}

Test(source, only_matching_data_becomes_a_block_and_never_inside_the_call)
{
    struct runtime *runtime = virtual_runtime_new();
    struct source *source = new_source(runtime);
    struct random random = { 1 };
    size_t right = 0;
    size_t wrong = 0;
    for (size_t round = 0; round < 30; round++) {
        const size_t reported = blocks_reported + faults_reported;
        const size_t max_size = (size_t)1 << random_below(&random, 17);
        for (uint64_t left = random_below(&random, 400); left > 0; left--) {
            const bool is_wrong = random_chance(&random, 10);
            receive(source, 1 + random_below(&random, max_size), is_wrong);
            *(is_wrong ? &wrong : &right) += 1;
        }
        cr_assert_eq(blocks_reported + faults_reported, reported);
        virtual_runtime_advance(runtime, 0);
        cr_assert(blocks_reported == right && faults_reported == wrong);
        cr_assert_eq(source->unchecked_bytes, 0);
    }
    receive(source, BLOCK_MAX_BYTES + 1, false);
    virtual_runtime_advance(runtime, 0);
    cr_assert_eq(faults_reported, wrong + 1);
    source_release(source);
    virtual_runtime_free(runtime);
}

Test(source, data_that_is_still_being_hashed_goes_with_the_source)
{
    struct runtime *runtime = virtual_runtime_new();
    struct source *source = new_source(runtime);
    receive(source, MIB, false);
    receive(source, 10, false);
    source_release(source);
    virtual_runtime_advance(runtime, 0);
    cr_assert_eq(blocks_reported + faults_reported, 0);
    virtual_runtime_free(runtime);
}
