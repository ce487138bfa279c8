// The progress bar, and its JSON form.
#include "cli/ui/output.h"

#include "runtime/base/json_fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum {
    FIRST_SHOWN_MS = 200, // a quick command shows nothing
    BAR_EVERY_MS = 100,
    JSON_EVERY_MS = 1000,
    RATE_MEMORY_MS = 3000,
    MIN_BAR_COLUMNS = 10,
    MAX_BAR_COLUMNS = 40,
    PIPED_QUIET_BYTES = 4 << 20,
};

static struct {
    uint64_t started_ms, due_ms;
    uint64_t sampled_ms, sampled_bytes;
    double recent_bytes, recent_ms; // both fade with age, so their ratio is the recent rate
    bool is_drawn;
    char *wait_json; // NULL unless a source has asked for a pause
    uint64_t wait_ms;
} meter;

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static uint64_t sample_rate(uint64_t at_ms, uint64_t done_bytes)
{
    const double elapsed_ms = (double)(at_ms - meter.sampled_ms);
    const double kept = exp(-elapsed_ms / RATE_MEMORY_MS);
    meter.recent_bytes =
        meter.recent_bytes * kept + (double)(done_bytes - MIN(done_bytes, meter.sampled_bytes));
    meter.recent_ms = meter.recent_ms * kept + elapsed_ms;
    meter.sampled_ms = at_ms;
    meter.sampled_bytes = done_bytes;
    return (uint64_t)(1000 * meter.recent_bytes / meter.recent_ms);
}

// A narrow terminal loses the fields that do not fit, and never wraps.
static void add_field(struct buffer *line, size_t columns, const char *before, const char *text,
                      const char *after)
{
    const size_t length = line->length;
    buffer_printf(line, "%s%s%s", before, text, after);
    if (line->length > columns)
        line->length = length;
}

static size_t usable_columns(void)
{
    struct winsize window = { 0 };
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    return (window.ws_col > 0 ? window.ws_col : 80U) - 1;
}

static void show(const char *bar, struct buffer *line)
{
    fprintf(stderr, "\r%s%s\033[K", bar, buffer_string(line));
    buffer_fini(line);
    meter.is_drawn = true;
}

static void draw_waiting(uint64_t waited_ms)
{
    const size_t columns = usable_columns();
    struct buffer line = { 0 };
    add_field(&line, columns, "", "waiting for data", "");
    if (waited_ms >= 1000)
        add_field(&line, columns, "  ", text_of_duration(waited_ms - waited_ms % 1000).text, "");
    show("", &line);
}

static void draw(uint64_t done_bytes, uint64_t total_bytes, uint64_t rate, uint32_t peers)
{
    const size_t columns = usable_columns();
    const double fraction =
        total_bytes > 0 ? (double)MIN(done_bytes, total_bytes) / (double)total_bytes : 0;

    struct buffer line = { 0 };
    struct short_text number;
    snprintf(number.text, sizeof number.text, "%3.0f", floor(100 * fraction));
    if (total_bytes > 0)
        add_field(&line, columns, "", number.text, "%  ");
    add_field(&line, columns, "", text_of_size(done_bytes).text, "");
    if (total_bytes > 0)
        add_field(&line, columns, " of ", text_of_size(total_bytes).text, "");
    add_field(&line, columns, "  ", text_of_size(rate).text, "/s");
    if (meter.wait_ms > 0)
        add_field(&line, columns, "  paused for ",
                  text_of_duration((meter.wait_ms + 999) / 1000 * 1000).text, "");
    else if (total_bytes > done_bytes && rate > 0)
        add_field(
            &line, columns, "  ETA ",
            text_of_duration((MIN((total_bytes - done_bytes) / rate, UINT32_MAX) + 1) * 1000).text,
            "");
    snprintf(number.text, sizeof number.text, "%" PRIu32, peers);
    if (peers > 0)
        add_field(&line, columns, "  ", number.text, peers == 1 ? " peer" : " peers");

    // The bar's width depends on the terminal alone, so that it does not jitter with the figures.
    enum { FIGURES_COLUMNS = 66 };
    const size_t width =
        MIN(columns - MIN(columns, MAX(FIGURES_COLUMNS, line.length + 3)), MAX_BAR_COLUMNS);
    char bar[MAX_BAR_COLUMNS + sizeof "[] "] = "";
    if (total_bytes > 0 && width >= MIN_BAR_COLUMNS) {
        snprintf(bar, sizeof bar, "[%*s] ", (int)width, "");
        memset(bar + 1, '#', (size_t)(fraction * (double)width));
    }
    show(bar, &line);
}

// A background job draws no bar, and nor does a command whose pager has taken over the terminal.
static bool has_terminal(void)
{
    const char *terminal = getenv("TERM");
    struct termios modes;
    return tcgetpgrp(STDERR_FILENO) == getpgrp() && tcgetattr(STDERR_FILENO, &modes) == 0 &&
           (modes.c_lflag & ICANON) != 0 && (terminal == NULL || strcmp(terminal, "dumb") != 0);
}

// A reader such as `head` prints to the same terminal, and its text would land on the bar.
static bool reader_may_print(uint64_t done_bytes)
{
    struct stat output;
    return done_bytes < PIPED_QUIET_BYTES && fstat(STDOUT_FILENO, &output) == 0 &&
           S_ISFIFO(output.st_mode);
}

void progress_update(uint64_t done_bytes, uint64_t total_bytes, uint32_t peers)
{
    const uint64_t at_ms = now_ms();
    if (meter.started_ms == 0) {
        meter.started_ms = meter.sampled_ms = at_ms;
        meter.sampled_bytes = done_bytes;
        meter.due_ms = at_ms + FIRST_SHOWN_MS;
    }
    if (at_ms < meter.due_ms)
        return;
    meter.due_ms = at_ms + (output_is_json() ? JSON_EVERY_MS : BAR_EVERY_MS);
    const uint64_t rate = sample_rate(at_ms, done_bytes);
    if (output_is_json())
        fprintf(stderr,
                "{\"progress\":{\"bytes\":%" PRIu64 ",\"total\":%" PRIu64 ",\"rate\":%" PRIu64
                ",\"peers\":%" PRIu32 "%s%s}}\n",
                done_bytes, total_bytes, rate, peers,
                meter.wait_json != NULL ? ",\"waiting\":" : "",
                meter.wait_json != NULL ? meter.wait_json : "");
    else if (!has_terminal() || reader_may_print(done_bytes))
        return;
    else if (done_bytes == 0 && total_bytes == 0 && peers == 0)
        draw_waiting(at_ms - meter.started_ms);
    else
        draw(done_bytes, total_bytes, rate, peers);
}

void progress_set_wait(const json_t *wait)
{
    free(meter.wait_json);
    meter.wait_json = wait != NULL ? json_dumps(wait, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    meter.wait_ms = field_number(wait, "ms");
}

void progress_clear(void)
{
    if (meter.is_drawn && has_terminal())
        fputs("\r\033[K", stderr);
    meter.is_drawn = false;
}

void progress_make_way(FILE *stream)
{
    if (meter.is_drawn && isatty(fileno(stream)))
        progress_clear();
}
