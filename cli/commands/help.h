// --help, from the tables of commands and settings.
#pragma once

#include "cli/commands/command.h"

// Of the invocation's command, else of its group of commands, else of the program.
void help_print(const struct invocation *invocation);
