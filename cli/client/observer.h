// How the layers that do a command's work tell its user about it. They print nothing themselves.
#pragma once

#include "runtime/base/text.h"

struct observer {
    // Cheap enough for every block; call it while waiting too. `total_bytes` is 0 if unknown.
    void (*progress)(uint64_t done_bytes, uint64_t total_bytes, uint32_t sources);
    // One result. Takes `fields`, its form for programs.
    PRINTF_LIKE(2) void (*result)(json_t *fields, const char *format, ...);
    // What is no result and no failure. Takes `fields`, its form for programs, which may be NULL.
    PRINTF_LIKE(2) void (*note)(json_t *fields, const char *format, ...);
    // A failure that the work goes on after.
    void (*failure)(const struct error *error);
    // Called before a wait, so that the results so far are not held back.
    bool (*flush)(struct error *error);
    // The pause that a source has asked for, borrowed, or NULL once there is none.
    void (*waiting)(const json_t *wait);
};
