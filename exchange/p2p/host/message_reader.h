// Cuts a stream's bytes into messages, sans-IO. Each is gathered in one blob of its final size.
#pragma once

#include "runtime/base/bytes.h"
#include "runtime/base/span.h"

// All zeroes reads varint-prefixed messages.
struct message_reader {
    size_t fixed_bytes; // if not 0, messages have that length and no prefix
    uint8_t prefix[VARINT_MAX_BYTES];
    size_t prefix_length;
    struct blob *partial;
    size_t filled;
};

// Consumes `input` up to the end of one message, which the caller then owns; else `message` is
// NULL. Bytes that already lie at the read target are not copied.
MUST_CHECK bool message_reader_take(struct message_reader *reader, struct view *input,
                                    size_t max_bytes, struct blob **message, struct error *error);
// Where the rest of the current message goes; empty between messages.
struct span message_reader_read_target(const struct message_reader *reader);
bool message_reader_is_midway(const struct message_reader *reader);
// Drops the current message.
void message_reader_fini(struct message_reader *reader);
