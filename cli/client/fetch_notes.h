// Tells the user what the node says of a fetch beside its figures: see fetcher_add_notes.
#pragma once

#include "cli/client/observer.h"

// All zeroes has told nothing yet.
struct fetch_notes {
    bool has_told_of_proxy;
    char told_wait[256];
};

void fetch_notes_tell(struct fetch_notes *notes, const struct observer *observer,
                      const json_t *reply_header);
