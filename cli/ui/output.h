// What the user sees: results on stdout; notes, progress and errors on stderr. With --json each is
// one object a line. All text is escaped here, so callers pass names from peers as they are.
#pragma once

#include "cli/client/observer.h"

#include <stdio.h>

// The functions below, for the layers that may not print.
extern const struct observer terminal_observer;

void output_configure(bool json);
bool output_is_json(void);

// One result: `object`, which is taken, with --json; else the formatted line.
PRINTF_LIKE(2) void output_result(json_t *object, const char *format, ...);
// The same on stderr, for what is no result and no failure. As JSON the text is added as "note";
// the object may be NULL.
PRINTF_LIKE(2) void output_note(json_t *object, const char *format, ...);
// For a failure that the command goes on after; main reports the one that ends it.
void output_error(const struct error *error);
// Results are buffered unless stdout is a terminal. Call this before waiting with some unsent.
MUST_CHECK bool output_flush(struct error *error);

// A bar on a terminal, an object a second with --json, else nothing. Cheap enough to call for every
// block; call it while waiting too. `total_bytes` is 0 if unknown.
void progress_update(uint64_t done_bytes, uint64_t total_bytes, uint32_t peers);
// Shown with the progress until the next call. Accepts NULL.
void progress_set_wait(const json_t *wait);
// Removes the bar. The output functions and main do so by themselves.
void progress_clear(void);
// Removes it if a line written to that stream would land on it.
void progress_make_way(FILE *stream);
