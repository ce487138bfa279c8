// A set of byte strings that keeps only their fingerprints. All zeroes is an empty set.
#pragma once

#include "blockstore/ipld/fingerprint.h"

struct fingerprint_set {
    struct fingerprint *slots;
    size_t capacity; // a power of two
    size_t count;
};

void fingerprint_set_fini(struct fingerprint_set *set);
// False if it was there already.
bool fingerprint_set_add(struct fingerprint_set *set, struct view key);
bool fingerprint_set_contains(const struct fingerprint_set *set, struct view key);
