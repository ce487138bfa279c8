// A daemon's parts inside the test, on the hosts' loop and with their clock stopped. It listens
// nowhere, and has no control socket or gateway.
#pragma once

#include "daemon/core/core.h"
#include "tests/exchange/p2p/test_hosts.h"

extern struct core rig_core;
extern struct config rig_config;

// For a suite's .init and .fini.
void node_rig_enter(void);
void node_rig_leave(void);

// Turns the loop until no task is ready.
void node_rig_run_tasks(void);
