// The node's end of the control socket, and the comings and goings of its clients.
#pragma once

#include "daemon/core/core.h"

struct control;

MUST_CHECK struct control *control_open(struct core *core, struct error *error);
void control_close(struct control *control);

// Where the reply to one request goes. Either call uses it up.
struct route {
    int socket;
    void *header; // nanomsg's; NULL once used
};

// Takes a message from message_encode.
void route_send(struct route *route, void *message);
void route_drop(struct route *route);
