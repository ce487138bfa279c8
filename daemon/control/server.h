// The node's end of the control socket, and the comings and goings of its clients.
#pragma once

#include "daemon/core/core.h"

struct control;

MUST_CHECK struct control *control_open(struct core *core, struct error *error);
void control_close(struct control *control);
