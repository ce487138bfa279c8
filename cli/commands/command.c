// Reads the command line. Options may stand anywhere, and "--" ends them.
#include "cli/commands/command.h"

#include "cli/commands/advice.h"
#include "exchange/share/ticket.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct words {
    char *const *next;
    size_t left;
};

static const char *take_word(struct words *words)
{
    if (words->left == 0)
        return NULL;
    words->left--;
    return *words->next++;
}

bool command_is_in_group(const struct command *command, const char *group)
{
    const size_t length = strcspn(command->name, " ");
    return strlen(group) == length && strncasecmp(command->name, group, length) == 0;
}

static const struct command *find_command(const char *name)
{
    for (const struct command *const *command = commands; *command != NULL; command++) {
        if (strcasecmp((*command)->name, name) == 0)
            return *command;
    }
    return NULL;
}

static bool is_group(const char *word)
{
    for (const struct command *const *command = commands; *command != NULL; command++) {
        if (command_is_in_group(*command, word))
            return true;
    }
    return false;
}

// A ticket that was pasted with spaces or line breaks, or with its command, comes as several words.
static void add_argument(struct invocation *invocation, const char *word)
{
    struct string_list *arguments = &invocation->arguments;
    const bool is_get = strcmp(invocation->command->name, "get") == 0;
    if (is_get && arguments->count == 2 && ticket_is_meant(word) &&
        strcmp(basename(arguments->items[0]), "blockfetch") == 0 &&
        strcmp(arguments->items[1], "get") == 0)
        string_list_fini(arguments);
    if (!is_get || arguments->count != 1 || !ticket_is_meant(arguments->items[0])) {
        string_list_add(arguments, view_of_string(word));
        return;
    }
    char *start = arguments->items[0];
    arguments->items[0] = memory_printf("%s%s", start, word);
    free(start);
}

// A word is the command, the second half of its name, or an argument.
static bool take_plain_word(struct invocation *invocation, const char *word, struct error *error)
{
    if (invocation->command == NULL && ticket_is_meant(word))
        return FAIL(error, STATUS_USAGE, "a ticket works only in `blockfetch get TICKET`");
    if (invocation->command_group != NULL) {
        char *name = memory_printf("%s %s", invocation->command_group, word);
        const struct command *longer = find_command(name);
        const bool is_known =
            longer != NULL || invocation->command != NULL || refuse_command(name, error);
        free(name);
        invocation->command_group = NULL;
        if (longer != NULL)
            invocation->command = longer;
        if (longer != NULL || !is_known)
            return is_known;
    }
    if (invocation->command != NULL) {
        add_argument(invocation, word);
    } else if (strcasecmp(word, "help") == 0) {
        invocation->wants_help = true;
    } else {
        invocation->command = find_command(word);
        invocation->command_group = word;
        return is_group(word) || refuse_command(word, error);
    }
    return true;
}

const struct command_option *command_options(const struct command *command_or_null)
{
    static const struct command_option none = { 0 };
    return command_or_null != NULL && command_or_null->options != NULL ? command_or_null->options
                                                                       : &none;
}

static const struct command_option *find_option(const struct invocation *invocation,
                                                const char *name, char letter)
{
    for (const struct command_option *option = command_options(invocation->command);
         option->name != NULL; option++) {
        assert(option - command_options(invocation->command) < MAX_COMMAND_OPTIONS);
        if (name != NULL ? strcmp(option->name, name) == 0 : option->letter == letter)
            return option;
    }
    return NULL;
}

// Whether the text is a long option's name, with or without "=VALUE".
static bool names_option(const struct invocation *invocation, const char *text)
{
    char *name = memory_printf("%.*s", (int)strcspn(text, "="), text);
    const bool exists = find_option(invocation, name, 0) != NULL || setting_find(name) != NULL ||
                        strcmp(name, "help") == 0;
    free(name);
    return exists;
}

// Another option is no value: `-o $UNSET --update` must not write to "--update".
static const char *take_value(const struct invocation *invocation, struct words *words)
{
    const bool option_follows = words->left > 0 && strncmp(*words->next, "--", 2) == 0 &&
                                names_option(invocation, *words->next + 2);
    return option_follows ? NULL : take_word(words);
}

// `value` is what came attached, or NULL.
static bool take_option(struct invocation *invocation, const char *name, const char *value,
                        struct words *words, struct error *error)
{
    const struct command_option *option = find_option(invocation, name, 0);
    const struct setting *setting = option == NULL ? setting_find(name) : NULL;
    if (option == NULL && setting == NULL)
        return refuse_option(invocation->command, name, error);

    const char *value_name = option != NULL ? option->value : setting->value;
    if (value == NULL)
        value = value_name != NULL ? take_value(invocation, words) : "true";
    if (value == NULL)
        return FAIL(error, STATUS_USAGE, "--%s needs a value: %s", name, value_name);
    if (option == NULL)
        return config_set(&invocation->config, setting, value, ORIGIN_FLAG, error) ||
               FAIL_WITHIN(error, "--%s", name);

    bool on = false;
    if (value_name == NULL && !switch_parse(value, &on, error))
        return FAIL_WITHIN(error, "--%s", name);
    if (value_name == NULL)
        value = on ? "true" : "false";
    string_list_add(&invocation->options[option - command_options(invocation->command)],
                    view_of_string(value));
    return true;
}

static bool take_long_option(struct invocation *invocation, const char *word, struct words *words,
                             struct error *error)
{
    const size_t length = strcspn(word, "=");
    char *name = memory_printf("%.*s", (int)length, word);
    const bool taken =
        take_option(invocation, name, word[length] == '=' ? word + length + 1 : NULL, words, error);
    free(name);
    return taken;
}

static bool take_letters(struct invocation *invocation, const char *letters, struct words *words,
                         struct error *error)
{
    if (names_option(invocation, letters)) // or -output=x would write to "utput=x"
        return FAIL(error, STATUS_USAGE, "-%s needs two dashes: --%s", letters, letters);
    for (; *letters != '\0'; letters++) {
        const struct command_option *option = find_option(invocation, NULL, *letters);
        if (option == NULL)
            return FAIL(error, STATUS_USAGE, "there is no option -%c here (see --help)", *letters);
        const char *attached = letters + 1 + (letters[1] == '=');
        if (option->value != NULL || letters[1] == '=')
            return take_option(invocation, option->name, letters[1] != '\0' ? attached : NULL,
                               words, error);
        if (!take_option(invocation, option->name, NULL, words, error))
            return false;
    }
    return true;
}

static bool take_words(struct invocation *invocation, struct words words, struct error *error)
{
    bool has_options = true;
    bool valid = true;
    for (const char *word; valid && (word = take_word(&words)) != NULL;) {
        if (!has_options || word[0] != '-' || word[1] == '\0')
            valid = take_plain_word(invocation, word, error);
        else if (strcmp(word, "--") == 0)
            has_options = false;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            invocation->wants_help = true;
        else if (strcmp(word, "--version") == 0)
            invocation->wants_version = true;
        else if (word[1] == '-')
            valid = take_long_option(invocation, word + 2, &words, error);
        else
            valid = take_letters(invocation, word + 1, &words, error);
    }
    // The error should come in the form that the rest of the line asks for.
    for (const char *word; (word = take_word(&words)) != NULL;)
        invocation->config.json |= strcmp(word, "--json") == 0;
    return valid;
}

bool invocation_parse(struct invocation *invocation, char *const *words, size_t count,
                      struct error *error)
{
    *invocation = (struct invocation){ 0 };
    config_init(&invocation->config);
    if (!take_words(invocation, (struct words){ words, count }, error))
        return false;
    if (invocation->wants_help || invocation->wants_version)
        return true;

    const struct command *command = invocation->command;
    const char *group = invocation->command_group;
    if (command == NULL && group != NULL)
        return FAIL(error, STATUS_USAGE, "%s needs a second word: see blockfetch %s --help", group,
                    group);
    if (command == NULL)
        return FAIL(error, STATUS_USAGE, "no command was given: see blockfetch --help");
    const size_t given = invocation->arguments.count;
    if (given < command->min_arguments)
        return FAIL(error, STATUS_USAGE,
                    "too few arguments: %s takes %s (see blockfetch %s --help)", command->name,
                    command->arguments, command->name);
    return given <= command->max_arguments ||
           refuse_argument(command, invocation->arguments.items[command->max_arguments], error);
}

const struct string_list *option_values(const struct invocation *invocation, const char *name)
{
    static const struct string_list none = { 0 };
    const struct command_option *option = find_option(invocation, name, 0);
    return option != NULL ? &invocation->options[option - command_options(invocation->command)]
                          : &none;
}

const char *option_value(const struct invocation *invocation, const char *name)
{
    const struct string_list *values = option_values(invocation, name);
    return values->count > 0 ? values->items[values->count - 1] : NULL;
}

bool option_is_on(const struct invocation *invocation, const char *name)
{
    const char *value = option_value(invocation, name);
    return value != NULL && strcmp(value, "true") == 0;
}

bool option_size(const struct invocation *invocation, const char *name, uint64_t *bytes,
                 struct error *error)
{
    const char *value = option_value(invocation, name);
    return value == NULL || text_to_size(value, bytes, error) || FAIL_WITHIN(error, "--%s", name);
}
