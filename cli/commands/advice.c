#include "cli/commands/advice.h"

#include "runtime/base/text.h"

#include <string.h>

// Habits from Kubo and other programs, whose nearest spelling here would mislead.
static const struct habit {
    const char *command;
    const char *option; // NULL if the command itself is the habit
    const char *advice;
} habits[] = {
    { "add", NULL, "use put" },
    { "upload", NULL, "use put" },
    { "download", NULL, "use get" },
    { "send", NULL, "use share" },
    { "receive", NULL, "use get" },
    { "fetch", NULL, "use get" },
    { "rm", NULL, "use pin rm, then gc" },
    { "pin list", NULL, "use pin ls" },
    { "pin remove", NULL, "use pin rm" },
    { "name resolve", NULL, "use resolve /ipns/NAME" },
    { "key list", NULL, "use name ls" },
    { "key gen", NULL, "name publish --key NAME makes the key" },
    { "init", NULL, "the repository is made on first use" },
    { "dag", NULL, "use car export, car import or block" },
    { "swarm", NULL, "use peers or connect" },
    { "repo", NULL, "use gc, fsck or status" },
    { "routing", NULL, "use providers" },
    { "version", NULL, "use --version" },
    { "shutdown", NULL, "send SIGTERM to the pid that status shows" },
    { "stop", NULL, "send SIGTERM to the pid that status shows" },
    { "put", "only-hash", "use --hash-only" },
    { "put", "wrap-with-directory", "use --wrap" },
    { "put", "dereference-args", "use -L" },
    { "put", "pin", "it pins unless --no-pin is given" },
    { "put", "pin-name", "use --name" },
    { "put", "ignore", "use --exclude" },
    { "put", "quiet", "it prints only the root's CID anyway" },
    { "put", "quieter", "it prints only the root's CID anyway" },
    { "pin ls", "type", "direct pins are marked, and indirect ones are not listed" },
};

static const char *advice_for(const char *command, const char *option)
{
    for (const struct habit *habit = habits; habit < habits + COUNT_OF(habits); habit++) {
        const bool option_matches = option != NULL && habit->option != NULL
                                        ? strcmp(habit->option, option) == 0
                                        : habit->option == option;
        if (option_matches && strcmp(habit->command, command) == 0)
            return habit->advice;
    }
    return NULL;
}

static bool is_a_slip(const struct nearest *nearest)
{
    return nearest->name != NULL && nearest->distance <= (strlen(nearest->name) + 2) / 3;
}

bool refuse_command(const char *name, struct error *error)
{
    const char *advice = advice_for(name, NULL);
    if (advice != NULL)
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a command; %s", name, advice);
    struct nearest nearest = { .typed = name };
    for (const struct command *const *command = commands; *command != NULL; command++)
        nearest_consider(&nearest, (*command)->name);
    if (is_a_slip(&nearest))
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a command; the nearest is %s", name,
                    nearest.name);
    const char *space = strrchr(name, ' ');
    return FAIL(error, STATUS_USAGE, "\"%s\" is not a command (see blockfetch %.*s--help)", name,
                space != NULL ? (int)(space + 1 - name) : 0, name);
}

bool refuse_option(const struct command *command, const char *name, struct error *error)
{
    struct nearest nearest = { .typed = name };
    for (const struct command_option *option = command_options(command); option->name != NULL;
         option++)
        nearest_consider(&nearest, option->name);
    for (const struct setting *setting = settings; setting->name != NULL; setting++)
        nearest_consider(&nearest, setting->name);

    if (command == NULL && is_a_slip(&nearest))
        return FAIL(error, STATUS_USAGE, "--%s is not a setting; the nearest is --%s", name,
                    nearest.name);
    if (command == NULL)
        return FAIL(error, STATUS_USAGE, "--%s is not a setting; a command's own options follow it",
                    name);
    const char *advice = advice_for(command->name, name);
    if (advice != NULL)
        return FAIL(error, STATUS_USAGE, "%s has no option --%s; %s", command->name, name, advice);
    if (is_a_slip(&nearest))
        return FAIL(error, STATUS_USAGE, "%s has no option --%s; the nearest is --%s",
                    command->name, name, nearest.name);
    return FAIL(error, STATUS_USAGE, "%s has no option --%s (see blockfetch %s --help)",
                command->name, name, command->name);
}

bool refuse_argument(const struct command *command, const char *argument, struct error *error)
{
    const struct view text = view_of_string(argument);
    if (text_starts_with(text, "\u2013") || text_starts_with(text, "\u2014"))
        return FAIL(error, STATUS_USAGE, "\"%s\" starts with a typographic dash: type - or --",
                    argument);
    if (text_is_word(text, "true") || text_is_word(text, "false"))
        return FAIL(error, STATUS_USAGE, "too many arguments: a switch is written --NAME=%s",
                    argument);
    return FAIL(error, STATUS_USAGE,
                "too many arguments, from \"%s\" on: %s takes %s (see blockfetch %s --help)",
                argument, command->name, command->max_arguments > 0 ? command->arguments : "none",
                command->name);
}
