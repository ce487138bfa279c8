// Errors are values. A fallible call returns false (or NULL) and fills the caller's error; each
// layer above adds what it alone knows, and whoever handles the error reports it, once.
#pragma once

#include <stdbool.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

// The values are the program's exit statuses.
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,     // wrong usage or configuration
    STATUS_NOT_FOUND = 3, // not found, unreachable or timed out
    STATUS_INVALID = 4,   // invalid, unsafe or mismatching content
    STATUS_STORAGE = 5,   // local storage, or over --max-size
};

enum { ERROR_MESSAGE_BYTES = 1024 };

// The message may quote raw bytes from users or peers: whoever prints it escapes it.
struct error {
    enum status status;
    char message[ERROR_MESSAGE_BYTES];
};

PRINTF_LIKE(3) void error_set(struct error *error, enum status status, const char *format, ...);

// As error_set, followed by ": " and the text of errno. A lack of descriptors is reported as that
// alone.
PRINTF_LIKE(3)
void error_set_errno(struct error *error, enum status status, const char *format, ...);

// Puts "context: " in front. A context too long to fit is shortened; the cause is kept.
PRINTF_LIKE(2) void error_prefix(struct error *error, const char *format, ...);

// For the caller to free.
struct error *error_copy(const struct error *error);

// The same three as expressions that are false, for `return FAIL(...)`.
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_ERRNO(...) (error_set_errno(__VA_ARGS__), false)
#define FAIL_WITHIN(...) (error_prefix(__VA_ARGS__), false)
