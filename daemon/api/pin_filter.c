#include "daemon/api/pin_filter.h"

#include "runtime/base/calendar.h"
#include "runtime/base/json.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

const char *const request_status_names[] = { "queued", "pinning", "pinned", "failed" };

// RFC 3339. An offset's unescaped plus has become a space.
static bool parse_time(const char *text, bool rounds_up, uint64_t *time_ms, struct error *error)
{
    char *restored = memory_copy_string(text);
    char *space = strchr(restored, ' ');
    if (space != NULL)
        *space = '+';
    struct timespec moment;
    const bool is_time = calendar_parse(view_of_string(restored), &moment);
    free(restored);
    if (!is_time)
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a time such as 2020-07-27T17:32:28Z", text);
    *time_ms = calendar_ms(moment) + (rounds_up && moment.tv_nsec % 1000000 != 0);
    return true;
}

static bool add_cid(struct pin_filter *filter, const char *text, struct error *error)
{
    if (filter->cid_count == PIN_FILTER_MAX_CIDS)
        return FAIL(error, STATUS_USAGE, "there may be %d", PIN_FILTER_MAX_CIDS);
    return cid_parse(view_of_string(text), &filter->cids[filter->cid_count++], error);
}

static bool add_status(struct pin_filter *filter, const char *text, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(filter->statuses); i++) {
        if (strcmp(text, request_status_names[i]) == 0)
            return filter->statuses[i] = true;
    }
    return FAIL(error, STATUS_USAGE, "\"%s\" is not queued, pinning, pinned or failed", text);
}

static bool add_each(struct pin_filter *filter, const char *list,
                     bool (*add)(struct pin_filter *, const char *, struct error *),
                     struct error *error)
{
    char *copy = memory_copy_string(list);
    bool is_valid = true;
    for (char *rest = copy, *item; is_valid && (item = strsep(&rest, ",")) != NULL;)
        is_valid = add(filter, item, error);
    free(copy);
    return is_valid;
}

static bool parse_option(struct pin_filter *filter, const char *name, const char *value,
                         struct error *error)
{
    if (strcmp(name, "cid") == 0 || strcmp(name, "status") == 0)
        return add_each(filter, value, name[0] == 'c' ? add_cid : add_status, error);
    if (strcmp(name, "before") == 0)
        return parse_time(value, true, &filter->before_ms, error);
    if (strcmp(name, "after") == 0)
        return parse_time(value, false, &filter->after_ms, error);
    if (strcmp(name, "limit") == 0) {
        uint64_t limit = 0;
        const bool is_valid =
            text_to_count(value, &limit, error) && limit >= 1 && limit <= PIN_FILTER_MAX_LIMIT;
        filter->limit = limit;
        return is_valid || FAIL(error, STATUS_USAGE, "it is from 1 to %d", PIN_FILTER_MAX_LIMIT);
    }
    if (strcmp(name, "match") == 0) {
        filter->ignores_case = value[0] == 'i';
        filter->is_partial = strcmp(value + filter->ignores_case, "partial") == 0;
        return filter->is_partial || strcmp(value + filter->ignores_case, "exact") == 0 ||
               FAIL(error, STATUS_USAGE, "it is exact, iexact, partial or ipartial");
    }
    if (strcmp(name, "meta") != 0)
        return true;
    json_decref(filter->meta);
    filter->meta = json_parse_bounded(view_of_string(value), 0, error);
    return json_is_object(filter->meta) || FAIL(error, STATUS_USAGE, "it is a JSON object");
}

bool pin_filter_parse(struct pin_filter *filter, const struct rpc_arguments *options,
                      struct error *error)
{
    *filter = (struct pin_filter){ .before_ms = UINT64_MAX,
                                   .limit = 10,
                                   .name = option_text(options, "name") };
    filter->statuses[REQUEST_PINNED] = option_text(options, "status") == NULL;
    char *const *items = options->options.items;
    for (size_t i = 0; i < options->options.count; i += 2) {
        if (!parse_option(filter, items[i], items[i + 1], error))
            return FAIL_WITHIN(error, "%s", items[i]);
    }
    return true;
}

void pin_filter_fini(struct pin_filter *filter)
{
    json_decref(filter->meta);
}

static bool matches_name(const struct pin_filter *filter, const char *name)
{
    const char *found = (filter->ignores_case ? strcasestr : strstr)(name, filter->name);
    return found != NULL && (filter->is_partial || strlen(name) == strlen(filter->name));
}

bool pin_filter_matches(const struct pin_filter *filter, const struct pinning_request *request)
{
    bool matches = filter->cid_count == 0;
    for (size_t i = 0; i < filter->cid_count; i++)
        matches |= cid_names_same_node(&filter->cids[i], &request->root);
    if (!matches || (filter->name == NULL && filter->meta == NULL))
        return matches;
    json_t *pin = json_loadb((const char *)request->json.data, request->json.length, 0, NULL);
    matches = filter->name == NULL || matches_name(filter, field_text(pin, "name"));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (filter->meta, key, value)
        matches &= json_equal(value, json_object_get(json_object_get(pin, "meta"), key)) != 0;
    json_decref(pin);
    return matches;
}
