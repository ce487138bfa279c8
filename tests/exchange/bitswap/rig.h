// One engine and one partner on a virtual clock. The test speaks the partner's side.
#pragma once

#include "exchange/bitswap/engine.h"
#include "tests/support/shell.h"
#include "tests/support/virtual_runtime.h"

enum { RIG_MAX_BLOCKS = 9000 };

struct engine_rig {
    struct runtime *runtime;
    struct engine engine;
    struct partner partner;

    // Block N is its number, padded to `block_bytes`. Those from `stored_count` on are missing.
    size_t block_bytes, stored_count;
    size_t wire_bytes; // what the transport says it has received

    struct buffer lanes[LANE_COUNT]; // what the partner has yet to read
    struct buffer heard;
    const char *ban_reason;
    size_t hang_ups;
};

extern struct engine_rig rig;

// For a suite's .init and .fini.
void rig_set_up(void);
void rig_tear_down(void);

// The caller releases it.
struct block *rig_block(size_t number);
const struct cid *rig_cid(size_t number);
// The shelf's `get`.
enum store_result rig_get_block(void *context, struct task *task, const struct cid *cid,
                                struct block **block, struct store_op **op);

// Consumes the message. False if the engine finds it malformed.
bool rig_say(struct buffer *message);
void rig_say_entry(const struct cid *cid, struct wantlist_entry entry, bool is_full);
void rig_want(size_t number, int32_t priority);

// Reads until the engine has no more to say, and gives it as text. A bar ends each message.
const char *rig_read_all(void);

#define assert_heard(expected)                                                                     \
    cr_assert_str_eq(rig_read_all(), expected, "heard %s", buffer_string(&rig.heard))
