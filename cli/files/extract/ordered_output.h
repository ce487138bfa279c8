// Output that is written in order: to a pipe, a terminal or a file.
#pragma once

#include "cli/files/resolved_ref.h"

struct outlet {
    int fd;
    struct buffer pending; // small pieces, gathered into one write
};

// Also turns on the target's progress, unless that would mix with the stream.
struct outlet outlet_open(int fd, struct target *target);
MUST_CHECK bool outlet_write(struct outlet *outlet, struct view bytes, struct error *error);
MUST_CHECK bool outlet_flush(struct outlet *outlet, struct error *error);
// Writes what is pending even after a failure, whose error it keeps. Leaves the descriptor open.
MUST_CHECK bool outlet_finish(struct outlet *outlet, bool succeeded, struct error *error);

// Writes a range of the target, which must be a file of at most `max_size` bytes, to stdout.
MUST_CHECK bool outlet_send_file(struct target *target, uint64_t offset, uint64_t length,
                                 uint64_t max_size, struct error *error);
