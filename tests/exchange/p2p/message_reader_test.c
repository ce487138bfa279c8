#include "exchange/p2p/host/message_reader.h"

#include "tests/support/shell.h"

TestSuite(message_reader, .timeout = 30);

// Appends each complete message's length and last byte.
static void read_all(struct message_reader *reader, struct view input, struct buffer *seen)
{
    while (input.length > 0) {
        struct blob *message = NULL;
        struct error error;
        cr_assert(message_reader_take(reader, &input, 200, &message, &error));
        if (message != NULL)
            buffer_printf(seen, "%zu%c ", message->length,
                          message->length > 0 ? message->data[message->length - 1] : '-');
        blob_release(message);
    }
}

Test(message_reader, finds_the_same_messages_wherever_the_input_is_cut)
{
    const uint8_t input[] = { 1, 'a', 0, 0xc8, 1, [204] = 'b', 0 };
    for (size_t cut = 0; cut <= sizeof input; cut++) {
        struct message_reader reader = { 0 };
        struct buffer seen = { 0 };
        read_all(&reader, view_of(input, cut), &seen);
        cr_assert_eq(message_reader_is_midway(&reader), cut == 1 || (cut > 3 && cut < 205));
        read_all(&reader, view_of(input + cut, sizeof input - cut), &seen);
        cr_assert_str_eq(buffer_string(&seen), "1a 0- 200b 0- ");
        buffer_fini(&seen);
    }
}

Test(message_reader, takes_bytes_that_were_put_at_the_read_target_place)
{
    struct message_reader reader = { .fixed_bytes = 3 };
    struct buffer seen = { 0 };
    read_all(&reader, view_of_string("abcd"), &seen);
    const struct span read_target = message_reader_read_target(&reader);
    cr_assert_eq(read_target.length, 2);
    memset(read_target.data, 'z', read_target.length);
    read_all(&reader, view_of(read_target.data, read_target.length), &seen);
    cr_assert_str_eq(buffer_string(&seen), "3c 3z ");
    buffer_fini(&seen);
}
