#include "runtime/base/log.h"

#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static enum log_level most_detailed = LOG_LEVEL_OFF;
static enum log_format line_format;

void log_configure(enum log_level level, enum log_format format)
{
    most_detailed = level;
    line_format = format;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const level_names[] = { "off", "error", "warn", "info", "debug" };
    if (level > most_detailed)
        return;

    char message[2 * ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct buffer escaped = { 0 };
    char *shown = text_hide_passwords(message);
    text_escape(&escaped, view_of_string(shown));
    free(shown);

    char when[sizeof "2000-01-01T00:00:00Z"];
    const time_t now = time(NULL);
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &(struct tm){ 0 }));

    if (line_format == LOG_FORMAT_JSON) {
        json_t *event = json_pack("{ss ss ss}", "time", when, "level", level_names[level],
                                  "message", buffer_string(&escaped));
        char *line = memory_require(json_dumps(event, JSON_COMPACT));
        fprintf(stderr, "%s\n", line);
        free(line);
        json_decref(event);
    } else {
        fprintf(stderr, "%s %-5s %s\n", when, level_names[level], buffer_string(&escaped));
    }
    buffer_fini(&escaped);
}
