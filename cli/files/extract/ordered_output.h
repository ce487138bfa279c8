// Output that is written in order: to a pipe, a terminal or a file.
#pragma once

#include "cli/files/resolved_ref.h"

struct ordered_output {
    int fd;
    struct buffer pending; // small pieces, gathered into one write
};

// Also turns on the content's progress, unless that would mix with the stream.
struct ordered_output ordered_output_open(int fd, struct resolved_ref *content);
MUST_CHECK bool ordered_output_write(struct ordered_output *output, struct view bytes,
                                     struct error *error);
MUST_CHECK bool ordered_output_flush(struct ordered_output *output, struct error *error);
// Writes what is pending even after a failure, whose error it keeps. Leaves the descriptor open.
MUST_CHECK bool ordered_output_finish(struct ordered_output *output, bool succeeded,
                                      struct error *error);

// Writes a range of the content, which must be a file of at most `max_size` bytes, to stdout.
MUST_CHECK bool ordered_output_send_file(struct resolved_ref *content, uint64_t offset,
                                         uint64_t length, uint64_t max_size, struct error *error);
