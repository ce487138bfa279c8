// What was last published under a key, in REPO/keys/k51....json, and the choice of the next
// sequence number. These calls block, and may be made on any thread.
#pragma once

#include "exchange/routing/names/ipns_record.h"

#include <jansson.h>

// All zeroes is empty.
struct published_name {
    struct peer_id id;
    struct buffer bytes;       // of the signed record; empty if nothing was published
    struct ipns_record record; // which may have expired
    uint64_t lifetime_ms;
    json_t *scope; // where it may go
    bool key_is_new;
};

// The name needs finishing whether or not these succeed.
MUST_CHECK bool published_name_load(const char *repo, const char *key, struct published_name *name,
                                    struct error *error);
// Reads a file's text into a name that has its id and nothing else.
MUST_CHECK bool published_name_decode(struct view text, struct published_name *name);
void published_name_fini(struct published_name *name);

struct name_update {
    char *value; // NULL to renew the newest record: the same value and number, with a later expiry
    uint64_t ttl_ms, lifetime_ms; // these and the scope go with a value
    json_t *scope;
    struct buffer found; // the newest record that the network has, or empty
};

// Signs a record and makes it durable. A value makes the key if there is none.
MUST_CHECK bool published_name_update(const char *repo, const char *key,
                                      const struct name_update *update, struct published_name *name,
                                      struct error *error);
// How long after signing a record is renewed.
uint64_t published_name_renewal_ms(const struct published_name *name);
