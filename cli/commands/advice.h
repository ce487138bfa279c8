// Usage errors that say what was probably meant. Each fills in the error and returns false.
#pragma once

#include "cli/commands/command.h"

bool refuse_command(const char *name, struct error *error);
// `command` is NULL if the option came before it.
bool refuse_option(const struct command *command, const char *name, struct error *error);
// For one argument more than the command takes.
bool refuse_argument(const struct command *command, const char *argument, struct error *error);
