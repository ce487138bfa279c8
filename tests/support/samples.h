// Inputs for tests of parsers.
#pragma once

#include "exchange/p2p/address/multiaddr.h"
#include "runtime/base/bytes.h"
#include "tests/support/random.h"

// A string literal with any NULs in it, without the last.
#define LITERAL(text) view_of(text, sizeof(text) - 1)

// Both return exactly as much memory as they fill, so that the sanitizer sees a read past the end.
// The caller releases it.
struct blob *blob_of_hex(const char *hex);
// A copy with a few bytes changed, and sometimes cut short.
struct blob *blob_mutated(struct view original, struct random *random);

// Fails the test unless it parses.
struct multiaddr multiaddr_of(const char *text);
