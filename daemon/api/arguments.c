#include "daemon/api/arguments.h"

#include "runtime/base/percent.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool query_value_decode(struct view text, struct buffer *out, struct error *error)
{
    struct buffer spaced = { 0 };
    for (size_t i = 0; i < text.length; i++)
        buffer_append_byte(&spaced, text.data[i] == '+' ? ' ' : text.data[i]);
    out->length = 0;
    percent_decode(buffer_view(&spaced), out);
    buffer_fini(&spaced);
    return strlen(buffer_string(out)) == out->length ||
           FAIL(error, STATUS_USAGE, "\"%.*s\" holds a NUL", VIEW_PRINTF(text));
}

bool arguments_parse(struct rpc_arguments *arguments, struct view query, struct error *error)
{
    struct buffer name = { 0 };
    struct buffer value = { 0 };
    bool is_valid = true;
    while (is_valid && query.length > 0) {
        struct view pair = view_take_until(&query, "&");
        const struct view encoded_name = view_take_until(&pair, "=");
        is_valid = query_value_decode(encoded_name, &name, error) &&
                   query_value_decode(pair, &value, error);
        const bool is_option = strcmp(buffer_string(&name), "arg") != 0;
        if (is_option)
            string_list_add(&arguments->options, buffer_view(&name));
        string_list_add(is_option ? &arguments->options : &arguments->values,
                        view_of_string(buffer_string(&value)));
    }
    buffer_fini(&name);
    buffer_fini(&value);
    return is_valid;
}

void arguments_fini(struct rpc_arguments *arguments)
{
    string_list_fini(&arguments->values);
    string_list_fini(&arguments->options);
}

const char *option_text(const struct rpc_arguments *arguments, const char *name)
{
    for (size_t i = 0; i < arguments->options.count; i += 2) {
        if (strcmp(arguments->options.items[i], name) == 0)
            return arguments->options.items[i + 1];
    }
    return NULL;
}

bool option_duration(const struct rpc_arguments *arguments, const char *name, uint64_t *duration_ms,
                     struct error *error)
{
    const char *value = option_text(arguments, name);
    return value == NULL || text_to_duration(value, duration_ms, error) ||
           FAIL_WITHIN(error, "the option %s", name);
}

static bool is_false(const char *value)
{
    return strcasecmp(value, "false") == 0 || strcasecmp(value, "f") == 0 ||
           strcmp(value, "0") == 0;
}

static bool is_true(const char *value)
{
    return strcasecmp(value, "true") == 0 || strcasecmp(value, "t") == 0 ||
           strcmp(value, "1") == 0 || value[0] == '\0';
}

bool option_flag(const struct rpc_arguments *arguments, const char *name, bool if_absent)
{
    const char *value = option_text(arguments, name);
    return value != NULL ? is_true(value) : if_absent;
}

// As in Go, a leading 0 makes it octal.
int64_t option_number(const struct rpc_arguments *arguments, const char *name, int64_t if_absent)
{
    const char *value = option_text(arguments, name);
    return value != NULL ? strtoll(value, NULL, 0) : if_absent;
}

static bool is_number(const char *value)
{
    char *end = NULL;
    errno = 0;
    (void)strtoll(value, &end, 0);
    return errno == 0 && end != value && *end == '\0';
}

static bool is_listed(const char *list, const char *name, struct view *value)
{
    for (struct view rest = view_of_string(list != NULL ? list : ""); rest.length > 0;) {
        *value = view_take_until(&rest, " ");
        if (view_equal(view_take_until(value, "="), view_of_string(name)))
            return true;
    }
    return false;
}

static bool check_option(const char *name, const char *value, const struct option_rules *rules,
                         struct error *error)
{
    struct view only;
    if (is_listed(rules->flags, name, &only) && !is_true(value) && !is_false(value))
        return FAIL(error, STATUS_USAGE, "the option %s is true or false, not \"%s\"", name, value);
    if (is_listed(rules->numbers, name, &only) && !is_number(value))
        return FAIL(error, STATUS_USAGE, "the option %s is a number, not \"%s\"", name, value);
    if (!is_listed(rules->unsupported, name, &only))
        return true;
    return (text_is_word(only, "false")  ? is_false(value)
            : text_is_word(only, "true") ? is_true(value)
                                         : text_is_word(only, value)) ||
           FAIL(error, STATUS_USAGE, "blockfetch does not support the option %s=%s", name, value);
}

bool arguments_check(const struct rpc_arguments *arguments, const struct option_rules *rules,
                     struct error *error)
{
    const struct string_list *options = &arguments->options;
    for (size_t i = 0; i < options->count; i += 2) {
        if (!check_option(options->items[i], options->items[i + 1], rules, error))
            return false;
    }
    return true;
}
