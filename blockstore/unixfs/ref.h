// What a user calls content: a CID or an IPNS name, and a path below it.
#pragma once

#include "blockstore/ipld/cid.h"
#include "runtime/base/string_list.h"

struct ref {
    char *name; // an IPNS key or a DNSLink domain; else NULL, and `root` is set
    struct cid root;
    struct string_list path; // each step is a safe file name
};

// Takes CID[/path], bare or as /ipfs/..., ipfs://..., /ipns/..., ipns://... or a gateway URL in
// path or subdomain form. Only URLs are percent-decoded and lose their query and fragment. Fails
// with STATUS_USAGE, and then leaves nothing to free.
MUST_CHECK bool ref_parse(const char *text, struct ref *ref, struct error *error);
// Sets `followed` to what the name resolved to, such as "/ipfs/CID/path", and the path below it.
MUST_CHECK bool ref_follow_name(const struct ref *ref, const char *target, struct ref *followed,
                                struct error *error);
// Appends "CID/path" or "/ipns/NAME/path".
void ref_format(const struct ref *ref, struct buffer *out);
void ref_fini(struct ref *ref);
