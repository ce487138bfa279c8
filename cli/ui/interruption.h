// What a download says when Ctrl-C or SIGTERM ends it. The signal still ends the process.
#pragma once

#include <stdint.h>

// Until interruption_forget, says how much has been done, that it is kept, and that the same
// command resumes. `done_bytes` is read when the signal comes.
void interruption_watch(const volatile uint64_t *done_bytes);
// Names where it is kept.
void interruption_keeps_in(const char *path);
void interruption_forget(void);
