// Completion for every shell: the scripts in configs/completion/ only pass the words on.
#include "cli/commands/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void offer(const char *typed, const char *dashes, struct view word, const char *help)
{
    char *whole = memory_printf("%s%.*s", dashes, VIEW_PRINTF(word));
    if (strncmp(whole, typed, strlen(typed)) == 0)
        printf("%s\t%s\n", whole, help);
    free(whole);
}

// `names` is how the help calls a value or the arguments.
static void offer_files_for(const char *names)
{
    if (strstr(names, "PATH") || strstr(names, "FILE") || strstr(names, "OUT") ||
        strstr(names, "DIR"))
        puts("<files>");
}

static void offer_values(const char *names, const char *typed)
{
    offer_files_for(names);
    if (strchr(names, '|') == NULL)
        return;
    for (struct view rest = view_of_string(names); rest.length > 0;)
        offer(typed, "", view_take_until(&rest, "|"), "");
}

// What the option in "--name", "--name=..." or "-n" calls its value; NULL if it takes none.
static const char *value_of(const struct command *command, const char *word)
{
    if (word[0] != '-' || word[1] == '\0')
        return NULL;
    char *name = memory_printf("%.*s", (int)strcspn(word + 2, "="), word + 2);
    const struct setting *setting = word[1] == '-' ? setting_find(name) : NULL;
    const char *value = setting != NULL ? setting->value : NULL;
    for (const struct command_option *option = command_options(command); option->name != NULL;
         option++) {
        if (word[1] == '-' ? strcmp(option->name, name) == 0
                           : option->letter == word[1] && word[2] == '\0')
            value = option->value;
    }
    free(name);
    return value;
}

static void offer_options(const struct command *command, const char *typed)
{
    for (const struct command_option *option = command_options(command); option->name != NULL;
         option++)
        offer(typed, "--", view_of_string(option->name), option->help);
    const bool is_daemon = command != NULL && strcmp(command->name, "daemon") == 0;
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        if (setting->scope != SCOPE_DAEMON || is_daemon)
            offer(typed, "--", view_of_string(setting->name), setting->help);
    }
    offer(typed, "--", view_of_string("help"), "Show the help");
    offer(typed, "--", view_of_string("version"), "Show the version");
}

static void offer_words(const struct invocation *line, const char *typed)
{
    struct view previous = { 0 };
    for (const struct command *const *command = commands; *command != NULL; command++) {
        const char *name = (*command)->name;
        const struct view first = view_of(name, strcspn(name, " "));
        const char *second = strchr(name, ' ');
        if (line->command_group != NULL) {
            if (second != NULL && command_is_in_group(*command, line->command_group))
                offer(typed, "", view_of_string(second + 1), (*command)->summary);
        } else if (line->command == NULL && !view_equal(first, previous)) {
            offer(typed, "", first, second == NULL ? (*command)->summary : "");
        }
        previous = first;
    }
    if (line->command != NULL && line->arguments.count < line->command->max_arguments)
        offer_files_for(line->command->arguments);
}

static bool run(struct invocation *invocation, struct error *error)
{
    char *const *words = invocation->arguments.items;
    const size_t before = invocation->arguments.count - 1;
    const char *typed = words[before];
    struct invocation line;
    const bool is_whole = invocation_parse(&line, words, before, error);
    (void)is_whole; // an unfinished line still tells its command

    const char *equals = strchr(typed, '=');
    const char *attached = equals != NULL ? value_of(line.command, typed) : NULL;
    const char *awaited = before > 0 && strchr(words[before - 1], '=') == NULL
                              ? value_of(line.command, words[before - 1])
                              : NULL;
    if (awaited != NULL)
        offer_values(awaited, typed);
    else if (attached != NULL)
        offer_values(attached, equals + 1);
    else if (typed[0] == '-')
        offer_options(line.command, typed);
    else
        offer_words(&line, typed);
    invocation_fini(&line);
    return true;
}

const struct command command_complete = {
    .name = "complete",
    .arguments = "-- WORD...",
    .summary = "Complete a command line, for a shell",
    .details = "Prints what the last word may become, one a line, with a tab and a description.\n"
               "The line <files> stands for the names of files.",
    .examples = "blockfetch complete -- get CID --up",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .run = run,
};
