// How receivers reach a sender: ports of its own, mapped ports and relays. The public DHT is only
// walked, towards our own id, to meet relays.
#pragma once

#include "exchange/routing/routing.h"
#include "exchange/share/ticket.h"

struct ways_in;

struct ways_in_options {
    struct host *host;
    struct routing *routing;
    const struct routing_scope *scope; // borrowed; if public, relays are found unless one is named
    struct string_list listen;         // if empty, any free port of every interface
    struct string_list announce, relays;
    bool maps_ports;
};

MUST_CHECK struct ways_in *ways_in_open(const struct ways_in_options *options, struct error *error);
void ways_in_close(struct ways_in *ways);

// False for the first moments, while waiting is likely to bring a better ticket.
bool ways_in_are_settled(struct ways_in *ways);
void ways_in_fill_ticket(const struct ways_in *ways, struct ticket *ticket);
// Whether there is a way in from other networks, and the ticket has none that still works.
bool ways_in_have_outdated(const struct ways_in *ways, const struct ticket *ticket);
// From where a ticket works, and what would widen that, in words for the user.
void ways_in_describe(const struct ways_in *ways, struct buffer *out);
