// For commands that go on after a failure: lists each, and ends with the status of the first.
#pragma once

#include "runtime/base/error.h"

#include <stddef.h>

struct failures {
    size_t total, failed;
    struct error first;
};

// `subject` is put in front of the error. `total` must be set by now.
void failures_add(struct failures *failures, const char *subject, const struct error *error);
// A lone item's failure is passed on as it is; else it reads "2 of 5 " and then `what`.
MUST_CHECK bool failures_finish(const struct failures *failures, const char *what,
                                struct error *error);
