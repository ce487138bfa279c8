#include "cli/commands/pins/tally.h"

#include "cli/ui/output.h"

void tally_fail(struct tally *tally, const char *subject, const struct error *error)
{
    struct error named = *error;
    error_prefix(&named, "%s", subject);
    if (tally->failed++ == 0)
        tally->first = named;
    if (tally->total > 1)
        output_error(&named);
}

bool tally_finish(const struct tally *tally, const char *what, struct error *error)
{
    if (tally->failed == 0)
        return true;
    *error = tally->first;
    return tally->total > 1 &&
           FAIL(error, tally->first.status, "%zu of %zu %s", tally->failed, tally->total, what);
}
