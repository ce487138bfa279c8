// What a name stands for: "/ipfs/CID[/path]" or "/ipns/NAME[/path]", from an IPNS record or
// DNSLink.
#pragma once

#include "exchange/p2p/identity/identity.h"
#include "runtime/net/dns.h"

enum { NAME_MAX_CHAIN = 32 }; // names that lead one to another

// The NAME or CID of such a path.
struct view name_in_path(const char *path);
bool name_path_is_mutable(const char *path);
// Frees the path, and returns it with the name's value in the name's place.
char *name_path_replace(char *path, struct view value);
// Gives the key of an IPNS name, and an empty one for a domain. These two fail with STATUS_INVALID.
MUST_CHECK bool name_parse(struct view name, struct peer_id *key, struct error *error);
MUST_CHECK bool name_chain_check(unsigned names, struct error *error);

struct dns_query *dnslink_ask(struct dns *dns, struct view domain, dns_callback *done,
                              void *context);

// These replace `out` with the path, or leave it empty. Older publishers write a bare CID.
bool name_value_normalise(struct view value, struct buffer *out);
bool name_value_of_record(struct view value, struct buffer *out, struct error *error);
bool name_value_of_dns_answer(struct view domain, const struct dns_answer *answer,
                              struct buffer *out, struct error *error);
// TXT records that are not links are passed over; those that are must agree.
bool name_value_of_dnslink(const struct string_list *texts, struct buffer *out,
                           struct error *error);
