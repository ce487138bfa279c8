// Listeners, and the addresses at which the host can be reached.
#pragma once

#include "exchange/p2p/host/host_state.h"

struct listening *listening_new(void);
// Takes a listener whose address nobody is told.
void listening_add_unlisted(struct listening *listening, struct transport_listener *listener);
// Closes the listeners; what is left is freed with free.
void listening_stop(struct listening *listening);
