// Scripted peers that come and go, each misbehaving in one way. They run on the test hosts' loop.
#pragma once

#include "runtime/base/bytes.h"

struct faulty_peers;

// `address` is the daemon's. `held` is a file that it holds in raw leaves of 1 MiB.
struct faulty_peers *faulty_peers_new(const char *address, struct view held,
                                      uint64_t longest_run_ms);
// Replaces those whose time is up, and lets each act once. Fails the test if one cannot connect.
void faulty_peers_act(struct faulty_peers *all);
// Returns how many there have been.
size_t faulty_peers_free(struct faulty_peers *all);
