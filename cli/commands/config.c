#include "cli/commands/command.h"
#include "cli/ui/output.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const origin_names[] = {
    [ORIGIN_DEFAULT] = "default",
    [ORIGIN_FILE] = "file",
    [ORIGIN_ENVIRONMENT] = "environment",
    [ORIGIN_FLAG] = "flag",
};

// Exact, so that it reads back as the same number.
static char *spell_number(enum setting_kind kind, uint64_t number)
{
    static const char *const size_units[] = { "", "KiB", "MiB", "GiB", "TiB" };
    const char *unit = "";
    if (kind == SETTING_DURATION) {
        unit = number % 1000 == 0 ? "s" : "ms";
        number /= number % 1000 == 0 ? 1000 : 1;
    } else if (kind == SETTING_SIZE || kind == SETTING_RATE) {
        for (size_t i = 1; i < COUNT_OF(size_units) && number > 0 && number % 1024 == 0; i++) {
            number /= 1024;
            unit = size_units[i];
        }
    }
    return memory_printf("%" PRIu64 "%s", number, unit);
}

static void print_line(const struct setting *setting, const json_t *value, enum origin origin)
{
    char *number = spell_number(setting->kind, (uint64_t)json_integer_value(value));
    const char *text = json_is_boolean(value)   ? (json_is_true(value) ? "true" : "false")
                       : json_is_integer(value) ? number
                                                : json_string_value(value);
    const bool is_comment = text == NULL || setting == setting_find("repo");
    char *line =
        memory_printf("%s%s = %s", is_comment ? "#" : "", setting->name, text != NULL ? text : "");
    output_result(NULL, "%-32s # %s", line, origin_names[origin]);
    free(line);
    free(number);
}

static json_t *shown_value(const struct config *config, const struct setting *setting)
{
    json_t *value = config_value(config, setting);
    for (size_t i = 0; i < json_array_size(value); i++) {
        char *shown = text_hide_passwords(json_string_value(json_array_get(value, i)));
        json_array_set_new(value, i, json_string(shown));
        free(shown);
    }
    return value;
}

static bool run(struct invocation *invocation, struct error *error)
{
    if (invocation->config.is_file_closed)
        return FAIL(error, STATUS_STORAGE,
                    "only its owner or root can read the settings of the repository %s",
                    invocation->config.repo);
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        const enum origin origin = config_origin(&invocation->config, setting->name);
        json_t *value = shown_value(&invocation->config, setting);
        json_t *object = json_pack("{ss sO ss}", "name", setting->name, "value", value, "origin",
                                   origin_names[origin]);
        if (setting == setting_find("repo") && invocation->config.repo != NULL)
            json_set_name(object, "value", view_of_string(invocation->config.repo));
        if (output_is_json())
            output_result(json_incref(object), "%s", setting->name);
        else if (json_array_size(value) == 0)
            print_line(setting, value, origin);
        json_decref(object);
        for (size_t i = 0; i < json_array_size(value); i++)
            print_line(setting, json_array_get(value, i), origin);
        json_decref(value);
    }
    return true;
}

const struct command command_config = {
    .name = "config",
    .arguments = "",
    .summary = "Print the settings in effect and their origins",
    .details = "Checks the flags, the variables and REPO/blockfetch.conf, and prints what they\n"
               "come to, in the form of that file. It does not ask a running daemon, which\n"
               "keeps the settings that it started with. Passwords in URLs are shown as ***.",
    .examples = "blockfetch config\nblockfetch config --repo /var/lib/blockfetch --json",
    .run = run,
};
