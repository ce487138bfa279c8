#include "cli/ui/interruption.h"

#include "cli/ui/output.h"
#include "runtime/base/memory.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static const int signals[] = { SIGINT, SIGTERM };

// A handler can format nothing, so all but the number is ready.
static struct {
    const volatile uint64_t *volatile done_bytes;
    const char *start;
    char *volatile end; // NULL while nothing is kept
} note;

static struct iovec piece(const char *text)
{
    return (struct iovec){ (void *)text, strlen(text) };
}

static void on_signal(int number)
{
    const bool is_kept = note.done_bytes != NULL && note.end != NULL && *note.done_bytes > 0;
    uint64_t amount = is_kept ? *note.done_bytes : 0;
    const char *unit = amount >= 10 * MIB ? " MiB" : amount >= 10 * KIB ? " KiB" : " bytes";
    amount /= amount >= 10 * MIB ? MIB : amount >= 10 * KIB ? KIB : 1;
    char digits[24] = "";
    char *first = &digits[sizeof digits - 1];
    for (; amount > 0; amount /= 10)
        *--first = (char)('0' + amount % 10);
    const char *nothing = note.start[0] == '{'
                              ? "nothing new was saved; the same command resumes\"}\n"
                              : "nothing new was saved; the same command resumes\n";
    const struct iovec line[] = { piece(note.start), piece(first), piece(is_kept ? unit : ""),
                                  piece(is_kept ? note.end : nothing) };
    // Standard error may be a pipe that nobody reads.
    if (note.done_bytes != NULL &&
        poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) > 0) {
        const ssize_t written = writev(STDERR_FILENO, line, COUNT_OF(line));
        (void)written;
    }
    raise(number);
}

void interruption_watch(const volatile uint64_t *done_bytes)
{
    note.start = output_is_json()        ? "{\"note\":\"interrupted: "
                 : isatty(STDERR_FILENO) ? "\r\033[Kinterrupted: "
                                         : "interrupted: ";
    note.done_bytes = done_bytes;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i],
                      &(struct sigaction){ .sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND },
                      NULL);
    }
}

static void set_end(char *end)
{
    char *before = note.end;
    note.end = end;
    free(before);
}

void interruption_keeps_in(const char *path)
{
    if (output_is_json()) {
        json_t *fields = json_set_name(json_object(), "partial", view_of_string(path));
        char *text =
            memory_require(json_dumps(fields, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_EMBED));
        set_end(memory_printf(" is done and kept; the same command resumes\",%s}\n", text));
        free(text);
        json_decref(fields);
        return;
    }
    struct buffer escaped = { 0 };
    text_escape(&escaped, view_of_string(path));
    set_end(memory_printf(" is done; what arrived is kept in %s, and the same command resumes\n",
                          buffer_string(&escaped)));
    buffer_fini(&escaped);
}

void interruption_forget(void)
{
    note.done_bytes = NULL;
    set_end(NULL);
}
