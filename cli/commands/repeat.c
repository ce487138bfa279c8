#include "cli/commands/repeat.h"

#include "cli/ui/output.h"

#include <string.h>
#include <sys/stat.h>

enum { MAX_RUNS = 3 };

static bool can_be_read_again(const char *path)
{
    struct stat status;
    return strcmp(path, "/dev/stdin") != 0 && stat(path, &status) == 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

static bool can_repeat(const struct invocation *invocation)
{
    if (invocation->arguments.count != 1 || strcmp(invocation->arguments.items[0], "-") == 0)
        return false;
    const char *name = invocation->command->name;
    const char *output = option_value(invocation, "output");
    if (strcmp(name, "get") == 0)
        return (output == NULL || strcmp(output, "-") != 0) && !option_is_on(invocation, "dry-run");
    if (strcmp(name, "put") == 0)
        return can_be_read_again(invocation->arguments.items[0]);
    return strcmp(name, "pin add") == 0;
}

bool run_outlasting_helper(struct invocation *invocation, struct error *error)
{
    for (unsigned runs = 1; !invocation->command->run(invocation, error); runs++) {
        if (runs == MAX_RUNS || invocation->client == NULL || error->status != STATUS_FAILED ||
            !client_has_lost_helper(invocation->client) || !can_repeat(invocation))
            return false;
        client_close(invocation->client);
        invocation->client = NULL;
        output_note(NULL, "the helper process stopped; going on with a new one");
    }
    return true;
}
