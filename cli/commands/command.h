// What a command is and what it is given. Parsing, --help, man pages and completion all come from
// these descriptions. A command is one file in cli/commands/ and one line in
// cli/commands/command_table.c.
#pragma once

#include "cli/client/client.h"
#include "daemon/config/config.h"

struct command_option {
    const char *name;  // without dashes; NULL ends a list
    char letter;       // or 0
    const char *value; // its name in the help, such as "GLOB"; NULL for a switch
    const char *help;
};

struct invocation;

enum command_needs {
    NEEDS_BOTH,       // a lasting repository and the network
    NEEDS_REPOSITORY, // it never fetches
    NEEDS_NETWORK,    // it only reads: unless it has --pin, a temporary repository will do
};

struct command {
    const char *name;      // "get", "car export"
    const char *arguments; // "REF PATH"
    const char *summary;   // one line
    const char *details;   // paragraphs, wrapped at 80 columns; may be NULL
    const char *examples;  // one command a line
    const struct command_option *options;
    enum command_needs needs;
    size_t min_arguments, max_arguments;
    // On false, main reports the error and exits with its status.
    bool (*run)(struct invocation *invocation, struct error *error);
};

enum { MAX_COMMAND_OPTIONS = 24 };

struct invocation {
    const struct command *command;
    struct config config;
    struct string_list arguments;
    struct string_list options[MAX_COMMAND_OPTIONS]; // in the order of the command's
    bool wants_help, wants_version;
    const char *command_group; // such as "pin", when only that word was given
    struct client *client;
};

// Ends with NULL.
extern const struct command *const commands[];

// Reads the command line, but not yet the environment or the file. `command` is NULL if help or the
// version was asked for without one. The invocation must be finished whether or not this succeeds.
MUST_CHECK bool invocation_parse(struct invocation *invocation, char *const *words, size_t count,
                                 struct error *error);
// After success: waits a few seconds, if others still take blocks from our helper.
void invocation_stay_in_swarms(const struct invocation *invocation);
void invocation_fini(struct invocation *invocation);
// Never NULL.
const struct command_option *command_options(const struct command *command_or_null);
// Whether the command's name starts with that word.
bool command_is_in_group(const struct command *command, const char *group);

// The last value given, or NULL.
const char *option_value(const struct invocation *invocation, const char *name);
// Every value given, in order.
const struct string_list *option_values(const struct invocation *invocation, const char *name);
// A switch also takes =true and =false.
bool option_is_on(const struct invocation *invocation, const char *name);
// Leaves *bytes alone if the option is absent.
MUST_CHECK bool option_size(const struct invocation *invocation, const char *name, uint64_t *bytes,
                            struct error *error);

// Connects on first use, which may fork the helper: call it before starting any thread.
MUST_CHECK struct client *invocation_client(struct invocation *invocation, struct error *error);

// As client_call, for an operation without arguments.
MUST_CHECK json_t *invocation_call(struct invocation *invocation, const char *operation,
                                   const struct call_observer *observer, struct error *error);

// For the option list of every command that pins.
#define PIN_OPTIONS                                                                                \
    { "name", 0, "NAME", "Name the pin" },                                                         \
    {                                                                                              \
        "replace", 0, NULL, "Move a name that is in use to the new pin"                            \
    }

// Fills in the name and `replace` from PIN_OPTIONS, and zeroes the rest. Refuses a bad name now,
// before any work is done.
MUST_CHECK bool invocation_pin_request(struct invocation *invocation, struct pin_request *request,
                                       struct error *error);
