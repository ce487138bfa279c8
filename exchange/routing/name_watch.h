// Follows an IPNS name or a DNSLink domain, and the names that it leads through, for as long as
// wanted. Blockfetch peers push new records; everyone else is asked again when a TTL runs out.
// It outlasts outages, and never goes back to an older record.
#pragma once

#include "exchange/routing/routing.h"

struct name_watch;

struct name_version {
    const char *path; // "/ipfs/CID[/path]"
    // The newest record seen of each IPNS name. Whoever keeps this, and gives it to a later watch,
    // cannot be led back to an older one.
    struct view records;
};

// Neither is raised inside a call to this interface, and either may end the watch.
struct name_watch_events {
    // First the present version, then each with another path or a higher sequence number.
    void (*changed)(void *context, const struct name_version *version);
    // One attempt failed. The watch goes on.
    void (*failed)(void *context, const struct error *error);
};

struct name_watch_options {
    const struct routing_scope *scope; // borrowed until the watch ends
    const char *name;
    struct view records; // of an earlier version, or empty
    uint64_t timeout_ms; // of one attempt
};

// Fails if the name or the records are malformed.
MUST_CHECK struct name_watch *name_watch_start(struct routing *routing,
                                               const struct name_watch_options *options,
                                               const struct name_watch_events *events,
                                               void *context, struct error *error);
// Accepts NULL.
void name_watch_end(struct name_watch *watch);
