#include "runtime/base/error.h"

#include "runtime/base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CONTEXT_BYTES = 400 };

static void prefix_with(struct error *error, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

static void prefix_with(struct error *error, const char *format, va_list arguments)
{
    char context[CONTEXT_BYTES + sizeof "...: "];
    const bool shortened = vsnprintf(context, CONTEXT_BYTES, format, arguments) >= CONTEXT_BYTES;
    size_t length = strlen(context);
    length +=
        (size_t)snprintf(context + length, sizeof context - length, shortened ? "...: " : ": ");

    const size_t kept = strnlen(error->message, sizeof error->message - length - 1);
    memmove(error->message + length, error->message, kept);
    memcpy(error->message, context, length);
    error->message[length + kept] = '\0';
}

void error_set(struct error *error, enum status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_set_errno(struct error *error, enum status status, const char *format, ...)
{
    // Whatever was being opened is not at fault, so it is not named.
    if (errno == EMFILE || errno == ENFILE) {
        error_set(error, status == STATUS_STORAGE ? status : STATUS_FAILED,
                  "out of file descriptors (see ulimit -n): %m");
        return;
    }
    error_set(error, status, "%m");
    va_list arguments;
    va_start(arguments, format);
    prefix_with(error, format, arguments);
    va_end(arguments);
}

void error_prefix(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    prefix_with(error, format, arguments);
    va_end(arguments);
}

struct error *error_copy(const struct error *error)
{
    return memcpy(NEW(struct error), error, sizeof *error);
}
