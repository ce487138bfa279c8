// One engine and one peer on a virtual clock. The test speaks the peer's side.
#pragma once

#include "exchange/bitswap/engine.h"
#include "tests/support/shell.h"
#include "tests/support/virtual_runtime.h"

enum { FIXTURE_MAX_BLOCKS = 9000 };

struct engine_fixture {
    struct runtime *runtime;
    struct engine engine;
    struct bitswap_peer peer;

    // Block N is its number, padded to `block_bytes`. Those from `stored_count` on are missing.
    size_t block_bytes, stored_count;
    size_t wire_bytes; // what the transport says it has received
    uint64_t round_trip_us;

    struct buffer outbounds[OUTBOUND_COUNT]; // what the peer has yet to read
    struct buffer heard;
    const char *ban_reason;
    size_t disconnects;
};

extern struct engine_fixture fixture;

// For a suite's .init and .fini.
void fixture_set_up(void);
void fixture_tear_down(void);

// The caller releases it.
struct block *fixture_block(size_t number);
const struct cid *fixture_cid(size_t number);
// The reader's `get`.
enum store_result fixture_get_block(void *context, struct task *task, const struct cid *cid,
                                    struct block **block, struct store_op **op);

// Consumes the message. False if the engine finds it malformed.
bool fixture_say(struct buffer *message);
void fixture_say_entry(const struct cid *cid, struct wantlist_entry entry, bool is_full);
void fixture_want(size_t number, int32_t priority);

// Reads until the engine has no more to say, and gives it as text. A bar ends each message.
const char *fixture_read_all(void);

#define assert_heard(expected)                                                                     \
    cr_assert_str_eq(fixture_read_all(), expected, "heard %s", buffer_string(&fixture.heard))
