#include "daemon/gateway/redirects_file.h"

#include "runtime/base/percent.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PLACEHOLDERS = 32 };

struct redirect_rule {
    struct view from, to;
    enum http_status status;
};

// Each stands for a run of the path's steps, the first without its first `skipped` bytes.
struct placeholders {
    struct placeholder {
        struct view name; // with its colon
        size_t first_step, end_step, skipped;
    } items[MAX_PLACEHOLDERS + 1];
    size_t count;
};

static bool is_redirect(enum http_status status)
{
    return status / 100 == 3;
}

static bool parse_status(struct view text, enum http_status *status, struct error *error)
{
    static const char *const statuses[] = { "200", "301", "302", "303", "307",
                                            "308", "404", "410", "451" };
    *status = text.length == 0 ? HTTP_MOVED_PERMANENTLY : HTTP_UNDECIDED;
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (text_is_word(text, statuses[i]))
            *status = (enum http_status)strtol(statuses[i], NULL, 10);
    if (text_ends_with(text, "!"))
        return FAIL(error, STATUS_FAILED, "forced redirects (or \"shadowing\") are not supported");
    return *status != HTTP_UNDECIDED ||
           FAIL(error, STATUS_FAILED, "status %.*s is not supported", VIEW_PRINTF(text));
}

static bool parse_rule(struct view line, struct redirect_rule *rule, struct error *error)
{
    static const char *const starts[] = { "/", "http://", "https://", "ipfs://", "ipns://" };
    rule->from = view_take_field(&line, " \t");
    rule->to = view_take_field(&line, " \t");
    const struct view status = view_take_field(&line, " \t");
    if (rule->to.length == 0 || line.length > 0 || rule->from.data[0] != '/')
        return FAIL(error, STATUS_FAILED, "a rule is \"/FROM TO [STATUS]\"");
    if (memchr(rule->from.data, '*', rule->from.length - 1) != NULL)
        return FAIL(error, STATUS_FAILED, "* may stand only at the end of a path");
    if (!parse_status(status, &rule->status, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(rule->to, starts[i]))
            return true;
    return FAIL(error, STATUS_FAILED, "\"%.*s\" is neither a path nor a URL",
                VIEW_PRINTF(rule->to));
}

// A rule may spell a name as it is, or as a URL does.
static bool names_step(struct view pattern, const char *step)
{
    if (pattern.length <= strlen(step) || memchr(pattern.data, '%', pattern.length) == NULL)
        return view_equal(pattern, view_of_string(step));
    struct buffer decoded = { 0 };
    percent_decode(pattern, &decoded);
    const bool is_equal = view_equal(buffer_view(&decoded), view_of_string(step));
    buffer_fini(&decoded);
    return is_equal;
}

static bool matches(struct view from, const struct string_list *path, struct placeholders *found)
{
    found->count = 0;
    size_t at = 0;
    for (struct view part; (part = view_take_field(&from, "/")).length > 0; at++) {
        if (at == path->count || found->count > MAX_PLACEHOLDERS)
            return false;
        if (text_ends_with(part, "*")) {
            part.length--;
            found->items[found->count++] =
                (struct placeholder){ view_of_string(":splat"), at, path->count, part.length };
            return view_starts_with(view_of_string(path->items[at]), part);
        }
        if (part.data[0] == ':' && part.length > 1)
            found->items[found->count++] = (struct placeholder){ part, at, at + 1, 0 };
        else if (!names_step(part, path->items[at]))
            return false;
    }
    return at == path->count;
}

static const struct placeholder *longest_at(struct view text, const struct placeholders *found)
{
    const struct placeholder *longest = NULL;
    for (const struct placeholder *item = found->items; item < found->items + found->count; item++)
        if (view_starts_with(text, item->name) &&
            (longest == NULL || item->name.length > longest->name.length))
            longest = item;
    return longest;
}

static void append_steps(const struct placeholder *item, const struct string_list *path,
                         struct buffer *out)
{
    percent_encode(out, view_of_string(path->items[item->first_step] + item->skipped));
    for (size_t i = item->first_step + 1; i < item->end_step; i++) {
        buffer_append_byte(out, '/');
        percent_encode(out, view_of_string(path->items[i]));
    }
}

static void substitute(struct view to, const struct placeholders *found,
                       const struct string_list *path, struct buffer *out)
{
    // What the request supplies must not turn a path into "//HOST".
    const bool is_path = to.data[0] == '/' && !text_starts_with(to, "//");
    while (out->length <= REDIRECT_MAX_URL_BYTES) {
        const struct placeholder *item = longest_at(to, found);
        struct view taken;
        if (!view_take(&to, item != NULL ? item->name.length : 1, &taken))
            break;
        if (item != NULL)
            append_steps(item, path, out);
        else
            append_url_text(out, taken);
    }
    while (is_path && text_starts_with(buffer_view(out), "//"))
        buffer_drop_front(out, 1);
}

static bool has_parameter(struct view arguments, struct view parameter)
{
    const struct view name = view_take_before(&parameter, "=");
    for (struct view other; (other = view_take_field(&arguments, "?&")).length > 0;)
        if (view_equal(view_take_before(&other, "="), name))
            return true;
    return false;
}

// The request's parameters join those of the rule, and replace any of the same name.
static void add_arguments(struct view url, struct view arguments, struct buffer *out)
{
    struct view fixed = view_take_before(&url, "#");
    buffer_append(out, view_take_before(&fixed, "?"));
    uint8_t separator = '?';
    for (struct view parameter; (parameter = view_take_field(&fixed, "?&")).length > 0;) {
        if (has_parameter(arguments, parameter))
            continue;
        buffer_append_byte(out, separator);
        buffer_append(out, parameter);
        separator = '&';
    }
    if (view_take(&arguments, 1, &(struct view){ 0 }) && arguments.length > 0) {
        buffer_append_byte(out, separator);
        append_url_text(out, arguments);
    }
    buffer_append(out, url);
}

static bool apply_rule(const struct redirect_rule *rule, const struct query *query,
                       struct site_redirect *redirect, struct error *error)
{
    struct placeholders found;
    if (!matches(rule->from, &query->ref.path, &found))
        return true;
    if (!is_redirect(rule->status) && rule->to.data[0] != '/')
        return FAIL(error, STATUS_FAILED, "status %d takes a path of this site", rule->status);
    struct buffer url = { 0 };
    substitute(rule->to, &found, &query->ref.path, &url);
    const bool fits = url.length <= REDIRECT_MAX_URL_BYTES;
    const bool keeps_arguments = is_redirect(rule->status) && query->arguments[0] != '\0';
    if (fits && keeps_arguments)
        add_arguments(buffer_view(&url), view_of_string(query->arguments), &redirect->to);
    else if (fits)
        buffer_append(&redirect->to, buffer_view(&url));
    buffer_fini(&url);
    redirect->status = rule->status;
    return fits ||
           FAIL(error, STATUS_FAILED, "it leads to a URL of over %d bytes", REDIRECT_MAX_URL_BYTES);
}

bool redirects_file_apply(struct view file, const struct query *query,
                          struct site_redirect *redirect, struct error *error)
{
    if (file.length > REDIRECTS_FILE_MAX_BYTES)
        return FAIL(error, STATUS_FAILED,
                    "could not parse _redirects: the redirects file size cannot exceed 64 KiB");
    file = text_skip_bom(file);
    for (size_t number = 1; file.length > 0; number++) {
        const struct view line = text_trim(view_take_until(&file, "\n"));
        struct redirect_rule rule;
        if (line.length > 0 && line.data[0] != '#' &&
            (!parse_rule(line, &rule, error) ||
             (redirect->status == HTTP_UNDECIDED && !apply_rule(&rule, query, redirect, error))))
            return FAIL_WITHIN(error, "could not parse _redirects: line %zu", number);
    }
    return true;
}
