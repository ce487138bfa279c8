#include "cli/commands/command.h"
#include "cli/ui/output.h"
#include "runtime/base/json_fields.h"

#include <inttypes.h>

static bool run(struct invocation *invocation, struct error *error)
{
    const struct call_observer observer = { .shows_progress = true };
    json_t *freed = invocation_call(invocation, "gc", &observer, error);
    if (freed == NULL)
        return false;
    output_result(freed, "freed %s in %" PRIu64 " blocks",
                  text_of_size(field_number(freed, "bytes")).text, field_number(freed, "blocks"));
    return true;
}

const struct command command_gc = {
    .name = "gc",
    .arguments = "",
    .summary = "Empty the cache",
    .details = "Removes every block that no pin, and no put, import or pin in progress, holds.\n"
               "Other commands go on meanwhile. The cache stays within --cache-size anyway.",
    .examples = "blockfetch gc",
    .needs = NEEDS_REPOSITORY,
    .run = run,
};
