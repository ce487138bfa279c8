#include "cli/commands/failures.h"

#include "cli/ui/output.h"

void failures_add(struct failures *failures, const char *subject, const struct error *error)
{
    struct error named = *error;
    error_prefix(&named, "%s", subject);
    if (failures->failed++ == 0)
        failures->first = named;
    if (failures->total > 1)
        output_error(&named);
}

bool failures_finish(const struct failures *failures, const char *what, struct error *error)
{
    if (failures->failed == 0)
        return true;
    *error = failures->first;
    return failures->total > 1 && FAIL(error, failures->first.status, "%zu of %zu %s",
                                       failures->failed, failures->total, what);
}
