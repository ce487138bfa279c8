// Reads a router's answer as it arrives: JSON, one JSON record a line, or an IPNS record.
#pragma once

#include "exchange/http/client.h"
#include "exchange/routing/delegated/router.h"

#define IPNS_CONTENT_TYPE "application/vnd.ipfs.ipns-record"

// The owner sets all but `body`, whose size it must bound.
struct router_reply {
    enum router_question question;
    enum reach reach;                   // of the peers that it names
    const struct router_events *events; // `ended` is left to the owner
    void *context;
    struct buffer body; // what is not yet read
};

void router_reply_add(struct router_reply *reply, const struct http_response *response,
                      struct view bytes);
// False if the router gave no answer. One that knows nothing has answered.
MUST_CHECK bool router_reply_end(struct router_reply *reply, const struct http_response *response,
                                 struct error *error);
void router_reply_fini(struct router_reply *reply);
