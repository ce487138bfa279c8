// A daemon's parts inside the test, on the hosts' loop and with their clock stopped. It listens
// nowhere, and has no control socket or gateway.
#pragma once

#include "daemon/core/core.h"
#include "tests/exchange/p2p/test_hosts.h"

extern struct core fixture_core;
extern struct config fixture_config;

// For a suite's .init and .fini.
void node_fixture_enter(void);
void node_fixture_leave(void);

// Turns the loop until no task is ready.
void node_fixture_run_tasks(void);
