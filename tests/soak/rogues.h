// Scripted peers that come and go, each misbehaving in one way. They run on the test hosts' loop.
#pragma once

#include "runtime/base/bytes.h"

struct rogues;

// `address` is the daemon's. `bait` is a file that it holds in raw leaves of 1 MiB.
struct rogues *rogues_new(const char *address, struct view bait, uint64_t longest_life_ms);
// Replaces those whose time is up, and lets each act once. Fails the test if one cannot connect.
void rogues_act(struct rogues *all);
// Returns how many there have been.
size_t rogues_free(struct rogues *all);
