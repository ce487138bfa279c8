// Fuzz targets: each takes any bytes through one parser or protocol, and aborts if an invariant
// breaks. libFuzzer drives them (main.c), and the ordinary suite replays them (replay_test.c).
#pragma once

#include "blockstore/ipld/cid.h"
#include "exchange/p2p/address/multiaddr.h"
#include "runtime/base/memory.h"
#include "tests/support/samples.h"

struct seeds {
    void (*add)(struct seeds *seeds, struct view input);
    struct buffer draft;
};

struct fuzz_target {
    const char *name;
    // Returns whether the input was valid, which every seed must be.
    bool (*run)(struct view input);
    void (*seed)(struct seeds *seeds);
};

// Ends with NULL.
extern const struct fuzz_target *const fuzz_targets[];

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

// Adds the draft as a seed, and empties it.
void seeds_add_draft(struct seeds *seeds);
void seeds_add_text(struct seeds *seeds, const char *text);

// 0 at the end of the input.
uint8_t take_byte(struct view *input);
// At most `max_length` bytes.
struct view take_up_to(struct view *input, size_t max_length);
bool lies_within(struct view part, struct view whole);

// `copy` decodes its input and encodes it again. If that succeeds, a copy of the copy must equal
// it.
bool is_stable(struct view input, bool (*copy)(struct view input, struct buffer *out));
// A protobuf field of bytes.
void append_field(struct buffer *out, unsigned tag, struct view value);

// An input of several parts has this between them, so that a part can grow without a length to fix.
#define PART_SEPARATOR "\n|\n"

// Each in memory of its exact size, for the sanitizer.
struct parts {
    struct blob *items[64];
    size_t count; // at least 1
};

struct parts parts_of(struct view input);
// Empty if there are fewer.
struct view parts_at(const struct parts *parts, size_t index);
void parts_fini(struct parts *parts);
// Appends to a seed a part that says what happens, where, and with which bytes.
void append_step(struct buffer *out, uint8_t what, uint8_t where, struct view bytes);

// It is no address, so a query fails before anything is sent.
#define NO_DNS_SERVER "no server"

// The same in every run. `number` is below EXAMPLE_IDENTITIES.
enum { EXAMPLE_IDENTITIES = 4 };
const struct identity *example_identity(size_t number);
struct cid example_cid(uint8_t version, uint64_t codec);
struct multiaddr example_address(const char *text);
