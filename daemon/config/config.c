// Turns a setting's text into its value.
#include "daemon/config/config.h"

#include "runtime/base/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

union value {
    bool on;
    unsigned choice; // has the size of any enum in struct config
    uint64_t number;
};

static void *field_of(const struct config *config, const struct setting *setting)
{
    return (char *)config + setting->offset;
}

// The place of `word` among the alternatives "a|b|c".
static bool find_word(const char *alternatives, const char *word, unsigned *place)
{
    struct view rest = view_of_string(alternatives);
    for (*place = 0; rest.length > 0; ++*place) {
        if (text_is_word(view_take_until(&rest, "|"), word))
            return true;
    }
    return false;
}

bool switch_parse(const char *text, bool *on, struct error *error)
{
    unsigned place = 0;
    *on = find_word("true|yes|on|1", text, &place);
    return *on || find_word("false|no|off|0", text, &place) ||
           FAIL(error, STATUS_USAGE, "\"%s\" is not true or false", text);
}

static bool parse_choice(const char *alternatives, const char *text, unsigned *choice,
                         struct error *error)
{
    bool on = false;
    return find_word(alternatives, text, choice) ||
           (switch_parse(text, &on, error) &&
            (find_word(alternatives, on ? "true" : "false", choice) ||
             (!on && find_word(alternatives, "off", choice)))) ||
           FAIL(error, STATUS_USAGE, "\"%s\" is not one of %s", text, alternatives);
}

static bool parse_rate(struct view text, uint64_t *bytes_per_second, struct error *error)
{
    text.length -= text_ends_with(text, "/s") ? strlen("/s") : 0;
    char *size = view_copy_string(text);
    const bool valid = text_to_size(size, bytes_per_second, error);
    free(size);
    return valid;
}

static bool parse_value(const struct setting *setting, const char *text, union value *value,
                        struct error *error)
{
    if (text[0] == '\0')
        return FAIL(error, STATUS_USAGE, "it has no value");
    if (setting->check != NULL && !setting->check(text, error))
        return false;
    switch (setting->kind) {
    case SETTING_SWITCH:
        return switch_parse(text, &value->on, error);
    case SETTING_CHOICE:
        return parse_choice(setting->value, text, &value->choice, error);
    case SETTING_COUNT:
        return text_to_count(text, &value->number, error);
    case SETTING_SIZE:
        return text_to_size(text, &value->number, error);
    case SETTING_RATE:
        return parse_rate(view_of_string(text), &value->number, error);
    case SETTING_DURATION:
        return text_to_duration(text, &value->number, error);
    case SETTING_TEXT:
    case SETTING_LIST:
        break;
    }
    return true;
}

static void free_value(struct config *config, const struct setting *setting)
{
    if (setting->kind == SETTING_TEXT)
        free(*(char **)field_of(config, setting));
    else if (setting->kind == SETTING_LIST)
        string_list_fini(field_of(config, setting));
}

static void store_value(struct config *config, const struct setting *setting, const char *text,
                        union value value, enum origin origin)
{
    enum origin *present = &config->origins[setting - settings];
    if (origin < *present)
        return;
    if (setting->kind != SETTING_LIST || origin > *present)
        free_value(config, setting);
    *present = origin;

    void *field = field_of(config, setting);
    switch (setting->kind) {
    case SETTING_SWITCH:
        *(bool *)field = value.on;
        break;
    case SETTING_CHOICE:
        *(unsigned *)field = value.choice;
        break;
    case SETTING_TEXT:
        *(char **)field = memory_copy_string(text);
        break;
    case SETTING_LIST:
        if (!string_list_contains(field, text))
            string_list_add(field, view_of_string(text));
        break;
    case SETTING_COUNT:
    case SETTING_SIZE:
    case SETTING_RATE:
    case SETTING_DURATION:
        *(uint64_t *)field = value.number;
        break;
    }
}

static bool check_length(struct config *config, const struct setting *setting, struct error *error)
{
    return setting->kind != SETTING_LIST ||
           ((const struct string_list *)field_of(config, setting))->count <= MAX_LIST_VALUES ||
           FAIL(error, STATUS_USAGE, "it is given more than %d times", MAX_LIST_VALUES);
}

bool config_set(struct config *config, const struct setting *setting, const char *value,
                enum origin origin, struct error *error)
{
    const struct view trimmed = text_trim(view_of_string(value));
    char *text = view_copy_string(trimmed);
    union value parsed = { .number = 0 };
    const bool valid = parse_value(setting, text, &parsed, error);
    if (valid)
        store_value(config, setting, text, parsed, origin);
    else
        error->status = STATUS_USAGE;
    free(text);
    return valid && check_length(config, setting, error);
}

void config_init(struct config *config)
{
    *config = (struct config){ 0 };
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        struct error error;
        const bool valid =
            setting->default_value == NULL ||
            config_set(config, setting, setting->default_value, ORIGIN_DEFAULT, &error);
        assert(valid);
        (void)valid;
    }
}

void config_fini(struct config *config)
{
    for (const struct setting *setting = settings; setting->name != NULL; setting++)
        free_value(config, setting);
}

enum origin config_origin(const struct config *config, const char *name)
{
    return config->origins[setting_find(name) - settings];
}

json_t *config_value(const struct config *config, const struct setting *setting)
{
    const void *field = field_of(config, setting);
    switch (setting->kind) {
    case SETTING_SWITCH:
        return json_boolean(*(const bool *)field);
    case SETTING_CHOICE: {
        const char *word = setting->value;
        for (unsigned skipped = 0; skipped < *(const unsigned *)field; skipped++)
            word += strcspn(word, "|") + 1;
        return json_stringn(word, strcspn(word, "|"));
    }
    case SETTING_TEXT: {
        const char *text = *(char *const *)field;
        return text == NULL ? json_null() : string_to_json(text);
    }
    case SETTING_LIST:
        return string_list_to_json(field);
    case SETTING_COUNT:
    case SETTING_SIZE:
    case SETTING_RATE:
    case SETTING_DURATION:
        break;
    }
    return json_integer((json_int_t) * (const uint64_t *)field);
}
