#include "daemon/core/block_writer.h"
#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>

TestSuite(block_writer, .timeout = 60);

static void ignore_wake(struct task *task)
{
    (void)task;
}

Test(block_writer, holds_two_batches_and_may_be_cleared_while_they_are_checked)
{
    struct runtime *runtime = virtual_runtime_new();
    struct task task;
    task_init(&task, runtime, ignore_wake);
    const struct view data = view_of_string("hello");
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, data);
    struct blob *bytes = blob_copy(data);

    struct block_writer writer = { 0 };
    struct error error;
    for (int batches = 1; batches <= 3; batches++) {
        cr_assert(block_writer_add(&writer, &cid, blob_view(bytes), bytes, &error));
        cr_assert_eq(block_writer_submit(&writer, false, &task, &error), batches <= 2);
    }
    cr_assert_not(block_writer_check_stored(&writer, &error));
    block_writer_clear(&writer);
    cr_assert(block_writer_check_stored(&writer, &error));
    virtual_runtime_advance(runtime, 0);
    cr_assert_eq(bytes->references, 1);

    blob_release(bytes);
    virtual_runtime_free(runtime);
}
