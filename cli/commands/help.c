#include "cli/commands/help.h"

#include <stdio.h>
#include <string.h>

enum { LEFT_COLUMNS = 28 };

// docs/reference/globs.md repeats this, and a test compares the two.
static const char glob_rules[] =
    "\nGlobs:\n"
    "  *.tmp                     With no slash, matches a name at any depth\n"
    "  logs/*.gz, /logs          With a slash, matches the path from the root\n"
    "  build/, build/***         Matches only directories\n"
    "  ?, *                      One character, or any number, but never a slash\n"
    "  [a-z], [!0-9]             One character of a set, or not of it\n"
    "  **                        Like *, but also crosses slashes; a/**/b matches a/b\n"
    "  \\*                        The character after the backslash, as it is\n"
    "\n"
    "Quote a glob, or the shell will expand it. What matches a directory covers all\n"
    "in it. A glob also matches the name that it spells literally, and may be a local\n"
    "path into the tree. Braces, negation with !, lists and regular expressions are\n"
    "not supported, and exit 2 unless something has that very name.\n";

static void print_row(struct buffer *left, const char *right, const char *default_value)
{
    printf("  %-*s", LEFT_COLUMNS - 2, buffer_string(left));
    if (left->length + 4 > LEFT_COLUMNS)
        printf("\n%*s", LEFT_COLUMNS, "");
    printf("%s", right);
    if (default_value != NULL)
        printf(" (%s)", default_value);
    putchar('\n');
    buffer_fini(left);
}

static void print_option(char letter, const char *name, const char *value, const char *help,
                         const char *default_value)
{
    struct buffer left = { 0 };
    if (letter != 0)
        buffer_printf(&left, "-%c, ", letter);
    buffer_printf(&left, "--%s", name);
    if (value != NULL)
        buffer_printf(&left, " %s", value);
    print_row(&left, help, default_value);
}

static void print_settings(const char *title, enum setting_scope scope)
{
    printf("\n%s:\n", title);
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        if (setting->scope == scope)
            print_option(0, setting->name, setting->value, setting->help, setting->default_value);
    }
}

static void print_commands(const char *group)
{
    puts("Commands:");
    for (const struct command *const *command = commands; *command != NULL; command++) {
        if (group != NULL && !command_is_in_group(*command, group))
            continue;
        struct buffer left = { 0 };
        buffer_printf(&left, "%s %s", (*command)->name, (*command)->arguments);
        print_row(&left, (*command)->summary, NULL);
    }
}

static void print_examples(const char *lines)
{
    puts("\nExamples:");
    for (struct view rest = view_of_string(lines); rest.length > 0;) {
        const struct view line = view_take_until(&rest, "\n");
        printf("  %.*s\n", VIEW_PRINTF(line));
    }
}

static void print_command(const struct command *command)
{
    printf("Usage: blockfetch %s [OPTIONS]%s%s\n\n%s.\n", command->name,
           command->arguments[0] != '\0' ? " " : "", command->arguments, command->summary);
    if (command->details != NULL)
        printf("\n%s%s", command->details, strrchr(command->details, '\0')[-1] == '\n' ? "" : "\n");
    if (command_options(command)->name != NULL)
        puts("\nOptions:");
    bool takes_globs = false;
    for (const struct command_option *option = command_options(command); option->name != NULL;
         option++) {
        print_option(option->letter, option->name, option->value, option->help, NULL);
        takes_globs |= option->value != NULL && strcmp(option->value, "GLOB") == 0;
    }
    if (takes_globs)
        fputs(glob_rules, stdout);
    if (strcmp(command->name, "daemon") == 0)
        print_settings("Settings of the daemon", SCOPE_DAEMON);
    print_examples(command->examples);
    puts("\nFor the settings of every command, such as --peer and --repo: blockfetch --help");
}

static void print_program(void)
{
    puts("Usage: blockfetch [OPTIONS] COMMAND ...\n\nFetches and serves IPFS content by CID.\n");
    print_commands(NULL);
    print_settings("Settings of a command", SCOPE_COMMAND);
    print_settings("Settings of the node, which must agree with a running daemon", SCOPE_NODE);
    puts("\nA setting is a flag, a variable such as BLOCKFETCH_CACHE_SIZE, or a line in\n"
         "REPO/blockfetch.conf; the first of these wins. A REF is a CID with an optional\n"
         "path, an /ipfs/ or /ipns/ path, an ipfs:// or ipns:// URL, or a gateway URL.");
    puts("\nEnvironment:\n"
         "  BLOCKFETCH_REPO           The repository, REPO; every setting has such a name\n"
         "  XDG_DATA_HOME             Holds the default repository (~/.local/share)\n"
         "  TMPDIR                    Holds a temporary one if HOME cannot\n"
         "  https_proxy, http_proxy, all_proxy, no_proxy\n"
         "                            Proxies for gateways and routers, as in curl\n"
         "  SSL_CERT_FILE             Replaces the system's CA certificates\n"
         "  SSL_CERT_DIR              Adds to them\n"
         "\nFiles:\n"
         "  REPO/blockfetch.conf      Settings; the system service's is in /etc\n"
         "  REPO/identity             The node's private key\n"
         "  REPO/keys/                The private keys and records of IPNS names\n"
         "  REPO/swarm.key            If present, only its holders can connect\n"
         "  REPO/store/, REPO/run/    Blocks and pins; locks and the control socket\n"
         "  .OUT.blockfetch-part      An unfinished output, from which `get` resumes");
    print_examples("blockfetch put weights/\n"
                   "blockfetch daemon\n"
                   "blockfetch get CID -o weights\n"
                   "blockfetch get CID --peer /ip4/192.0.2.7/tcp/4101/p2p/ID\n"
                   "blockfetch get --help\n"
                   "blockfetch --version\n");
    puts("\nExit status: 0 complete and verified; 1 other failure; 2 usage or configuration;\n"
         "3 not found, unreachable or timed out; 4 invalid, unsafe or mismatching content;\n"
         "5 local storage, or over --max-size.");
}

void help_print(const struct invocation *invocation)
{
    if (invocation->command != NULL)
        print_command(invocation->command);
    else if (invocation->command_group != NULL)
        print_commands(invocation->command_group);
    else
        print_program();
}
