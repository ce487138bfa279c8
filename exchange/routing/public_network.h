// The entry points of the public IPFS network: built in as Kubo 0.40 has them, and replaced from
// the network's autoconf document when they fail.
#pragma once

#include "exchange/routing/delegated/router.h"

enum { AUTOCONF_MAX_ROUTERS = 8, AUTOCONF_MAX_PEERS = 16 }; // later ones are ignored

// Both end with a NULL entry.
extern const char *const public_bootstrap_peers[];
extern const struct router public_routers[];

extern const struct router autoconf_server;
#define AUTOCONF_FILE "autoconf.json"

// All zeroes is empty.
struct autoconf {
    struct string_list bootstrap, urls;
    struct router routers[AUTOCONF_MAX_ROUTERS + 1]; // ended like public_routers; HTTPS alone
};

// Passes over whatever it does not understand.
struct autoconf autoconf_parse(struct view document);
void autoconf_fini(struct autoconf *autoconf);
