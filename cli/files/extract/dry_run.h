// Lists what a plan would write, replace and delete, as results.
#pragma once

#include "cli/files/extract/plan.h"

MUST_CHECK bool dry_run_list(struct resolved_ref *content, struct plan *plan, bool keep_going,
                             struct error *error);
