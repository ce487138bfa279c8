// What `pin add` is to pin: its arguments, or lines of standard input, each a REF or a line of
// `pin ls` or `ipfs pin ls --names`.
#pragma once

#include "runtime/base/bytes.h"

#include <stdio.h>

struct listed_pin {
    char *ref;
    char *name;     // or NULL
    bool is_direct; // a pin of one block
};

// What `pin ls` puts after a name.
#define PRIVATE_MARK "  (private)"
#define REFERENCE_MARK "  (by reference)"

// All zeroes is empty.
struct pin_list {
    struct listed_pin *items;
    size_t count;
    size_t private_count; // of lines with that mark
};

void pin_list_add(struct pin_list *list, struct view ref, struct view name);
// Leaves out indirect pins, and makes Kubo's names valid and unique, with a note for each change.
MUST_CHECK bool pin_list_read(struct pin_list *list, FILE *input, struct error *error);
void pin_list_fini(struct pin_list *list);
