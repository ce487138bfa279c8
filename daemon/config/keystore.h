// The keys of IPNS names, each in REPO/keys/NAME.key in the format of Kubo's `key export`. These
// calls block, and may be made on any thread.
#pragma once

#include "exchange/p2p/identity/identity.h"
#include "runtime/base/string_list.h"

#define DEFAULT_KEY_NAME "self"

// Of a name's record, as in Kubo.
enum { DEFAULT_TTL_MS = 5 * 60 * 1000, DEFAULT_LIFETIME_MS = 48 * 3600 * 1000 };

// Fails with STATUS_USAGE.
MUST_CHECK bool key_name_check(const char *name, struct error *error);
// Fails with STATUS_NOT_FOUND if there is no such key.
MUST_CHECK bool keystore_load(const char *repo, const char *name, struct identity *key,
                              struct error *error);
// In the order of their names.
MUST_CHECK bool keystore_list(const char *repo, struct string_list *names, struct error *error);

// Waits for other writers. Returns a descriptor whose closing unlocks, or -1.
MUST_CHECK int keystore_lock(const char *repo, struct error *error);
// Under the lock, and durably. Refuses to replace another key.
MUST_CHECK bool keystore_add(const char *repo, const char *name, const struct identity *key,
                             struct error *error);
