// Matches a path against `*`, `**`, `?`, `[class]` and `\` escapes, by UTF-8 character and in no
// locale. It follows every way through the pattern at once, so the time is at most the product of
// the two lengths.
#pragma once

#include "runtime/base/bytes.h"

struct wildcard {
    struct wildcard_step *steps;
    size_t step_count;
    bool *states;
    bool is_malformed; // an unclosed class, an unknown [:name:] or a last `\` was taken literally
};

// Borrows the pattern. With `is_literal`, every character stands for itself.
void wildcard_init(struct wildcard *wildcard, struct view pattern, bool is_literal);
void wildcard_fini(struct wildcard *wildcard);

bool wildcard_matches(struct wildcard *wildcard, const char *path);
// Whether some path that starts with `directory` and a slash could match.
bool wildcard_leads_through(struct wildcard *wildcard, const char *directory);
