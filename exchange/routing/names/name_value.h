// What a name stands for: "/ipfs/CID[/path]" or "/ipns/NAME[/path]", from an IPNS record or
// DNSLink.
#pragma once

#include "runtime/base/string_list.h"

// The NAME or CID of such a path.
struct view name_in_path(const char *path);

// Both replace `out` with the path, or leave it empty. Older publishers write a bare CID.
bool name_value_normalise(struct view value, struct buffer *out);
// TXT records that are not links are passed over; those that are must agree.
bool name_value_of_dnslink(const struct string_list *texts, struct buffer *out,
                           struct error *error);
