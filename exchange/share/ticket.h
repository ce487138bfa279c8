// A ticket: all that `get` needs to receive what `share` offers, as one word. Whoever has it may
// fetch, so it never appears in a message or a log.
#pragma once

#include "blockstore/ipld/cid.h"
#include "exchange/p2p/address/multiaddr.h"

enum { TICKET_SECRET_BYTES = 16, TICKET_MAX_NAME_BYTES = 255, TICKET_MAX_ADDRESSES = 16 };

struct ticket {
    uint8_t secret[TICKET_SECRET_BYTES];
    struct peer_id sender;
    struct cid root;
    char name[TICKET_MAX_NAME_BYTES + 1];             // as ticket_set_name leaves it
    struct multiaddr addresses[TICKET_MAX_ADDRESSES]; // without /p2p/ID
    size_t address_count;
};

// Makes of any text one step of a path that a terminal shows as it is.
void ticket_set_name(struct ticket *ticket, struct view name);
// The caller frees it.
char *ticket_format(const struct ticket *ticket);

// Whether the text starts as a ticket does, whatever has become of the rest.
bool ticket_is_meant(const char *text);
// Cuts short what looks like a ticket, in a message that may quote one.
void ticket_hide_in(char *text);
// Letter case does not matter, nor does anything but letters and digits. Fails with STATUS_USAGE.
MUST_CHECK bool ticket_parse(const char *text, struct ticket *ticket, struct error *error);
