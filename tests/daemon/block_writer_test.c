#include "daemon/core/block_writer.h"
#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>

TestSuite(intake, .timeout = 60);

static void ignore_wake(struct task *task)
{
    (void)task;
}

Test(intake, holds_two_batches_and_may_be_cleared_while_they_are_checked)
{
    struct runtime *runtime = virtual_runtime_new();
    struct task task;
    task_init(&task, runtime, ignore_wake);
    const struct view data = view_of_string("hello");
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, data);
    struct buffer records = { 0 };
    wire_append_block_head(&records, &cid, data.length);
    buffer_append(&records, data);
    struct message request = { .bytes = blob_copy(buffer_view(&records)) };
    request.records = blob_view(request.bytes);

    struct block_writer intake = { 0 };
    struct error error;
    cr_assert(block_writer_add(&intake, &request, false, &task, &error));
    cr_assert(block_writer_add(&intake, &request, false, &task, &error));
    cr_assert_not(block_writer_add(&intake, &request, false, &task, &error));
    cr_assert_not(block_writer_check_stored(&intake, &error));
    block_writer_clear(&intake);
    cr_assert(block_writer_check_stored(&intake, &error));
    virtual_runtime_advance(runtime, 0);
    cr_assert_eq(request.bytes->references, 1);

    message_fini(&request);
    buffer_fini(&records);
    virtual_runtime_free(runtime);
}
