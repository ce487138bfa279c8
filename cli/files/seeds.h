// Local files whose data the node may reuse for a download.
#pragma once

#include "cli/client/client.h"

// Fails with STATUS_USAGE unless each is a file or directory that can be read.
MUST_CHECK bool seeds_check(const struct string_list *paths, struct error *error);
// Offers them, and before them the output if that is not NULL. A node that may not open them is no
// failure. `is_related` if some of the content is known to be there.
MUST_CHECK bool seeds_offer(struct client *client, const char *output,
                            const struct string_list *paths, bool is_related, struct error *error);
// Withdraws them, and gives what has come from the network, and what the node has found in them.
MUST_CHECK bool seeds_end(struct client *client, uint64_t *wire_bytes, uint64_t *reused_bytes,
                          struct error *error);
