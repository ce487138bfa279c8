#include "tests/exchange/bitswap/rig.h"

#include <sys/param.h>

struct engine_rig rig = { .block_bytes = 2000, .stored_count = 100 };

static struct cid cids[RIG_MAX_BLOCKS];
static size_t cid_count;

struct block *rig_block(size_t number)
{
    struct buffer data = { 0 };
    buffer_printf(&data, "%-*zu", (int)rig.block_bytes, number);
    const struct cid cid = cid_of_sha2_256(0, CODEC_DAG_PB, buffer_view(&data));
    struct block *block = block_new(&cid, buffer_view(&data), NULL);
    buffer_fini(&data);
    return block;
}

const struct cid *rig_cid(size_t number)
{
    for (; cid_count <= number; cid_count++) {
        struct block *block = rig_block(cid_count);
        cids[cid_count] = block->cid;
        block_release(block);
    }
    return &cids[number];
}

// MAX_BLOCKS for a stranger.
static size_t number_of(struct view cid, size_t limit)
{
    for (size_t number = 0; number < limit && number < cid_count; number++) {
        if (view_equal(cid, cid_bytes(&cids[number])))
            return number;
    }
    return RIG_MAX_BLOCKS;
}

static enum store_result stat_block(void *context, struct task *task, const struct cid *cid,
                                    struct store_entry *entry)
{
    (void)context, (void)task;
    entry->size = (uint32_t)rig.block_bytes;
    return number_of(cid_bytes(cid), rig.stored_count) < rig.stored_count ? STORE_DONE
                                                                          : STORE_MISSING;
}

enum store_result rig_get_block(void *context, struct task *task, const struct cid *cid,
                                struct block **block, struct store_op **op)
{
    (void)context, (void)task, (void)op;
    const size_t number = number_of(cid_bytes(cid), rig.stored_count);
    *block = number < rig.stored_count ? rig_block(number) : NULL;
    return *block != NULL ? STORE_DONE : STORE_MISSING;
}

static void write_lane(struct partner *to, enum lane lane, struct view bytes, struct blob *owner)
{
    (void)to;
    cr_assert(owner != NULL || bytes.length < 300 * KIB, "a large block was copied");
    buffer_append(&rig.lanes[lane], bytes);
}

static size_t queued_bytes(const struct partner *to, enum lane lane)
{
    (void)to;
    return rig.lanes[lane].length;
}

static void close_lane(struct partner *to, enum lane lane)
{
    (void)to;
    buffer_fini(&rig.lanes[lane]);
}

static uint64_t received_bytes(const struct partner *from)
{
    (void)from;
    return rig.wire_bytes;
}

static void hang_up(struct partner *on, const char *reason)
{
    (void)on, (void)reason;
    rig.hang_ups++;
}

static void ban(struct partner *banned, const char *reason)
{
    (void)banned;
    rig.ban_reason = reason;
}

static void ignore(struct partner *ignored)
{
    (void)ignored;
}

void rig_set_up(void)
{
    static const struct engine_transport transport = { ignore,     write_lane,     queued_bytes,
                                                       close_lane, received_bytes, ban,
                                                       ignore,     hang_up };
    rig.runtime = virtual_runtime_new();
    engine_init(&rig.engine, rig.runtime, &transport,
                (struct engine_shelf){ stat_block, rig_get_block, NULL });
    partner_init(&rig.partner, &rig.engine);
    partner_connected(&rig.partner);
}

void rig_tear_down(void)
{
    partner_fini(&rig.partner);
    cr_assert_eq(rig.engine.want_count + rig.engine.queued_bytes + table_count(&rig.engine.awaited),
                 0);
    engine_fini(&rig.engine);
    virtual_runtime_free(rig.runtime);
    buffer_fini(&rig.heard);
}

static void hear_full(void *context)
{
    buffer_printf(context, "full ");
}

static void hear_entry(void *context, const struct wantlist_entry *entry)
{
    buffer_printf(context, "%s:%zu",
                  entry->is_cancel    ? "cancel"
                  : entry->wants_have ? "has?"
                                      : "want",
                  number_of(entry->cid, RIG_MAX_BLOCKS));
    buffer_printf(context, entry->is_cancel ? " " : "@%d ", INT32_MAX - MAX(entry->priority, 0));
}

static void hear_block(void *context, struct cid_prefix prefix, struct view data)
{
    struct cid cid;
    struct error error;
    if (!cid_compute(prefix, data, &cid, &error))
        return;
    const size_t number = number_of(cid_bytes(&cid), RIG_MAX_BLOCKS);
    if (number < RIG_MAX_BLOCKS)
        buffer_printf(context, "%zu ", number);
    else
        buffer_printf(context, "%s ", cid_format(&cid).text);
}

static void hear_presence(void *context, const struct cid *cid, bool has)
{
    buffer_printf(context, "%s:%zu ", has ? "have" : "lack",
                  number_of(cid_bytes(cid), RIG_MAX_BLOCKS));
}

static const struct message_visitor listener = { hear_full, hear_entry, hear_block, hear_presence };

const char *rig_read_all(void)
{
    rig.heard.length = 0;
    for (virtual_runtime_advance(rig.runtime, 0); rig.lanes[0].length + rig.lanes[1].length > 0;) {
        for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
            struct view rest = buffer_view(&rig.lanes[lane]);
            for (struct view message; view_take_prefixed(&rest, &message);) {
                cr_assert(message_visit(message, &listener, &rig.heard));
                buffer_printf(&rig.heard, "|");
            }
            rig.lanes[lane].length = 0;
            partner_lane_drained(&rig.partner, lane);
        }
        virtual_runtime_advance(rig.runtime, 0);
    }
    return buffer_string(&rig.heard);
}

bool rig_say(struct buffer *message)
{
    struct blob *blob = blob_copy(buffer_view(message));
    const bool is_valid = partner_receive(&rig.partner, blob);
    blob_release(blob);
    buffer_fini(message);
    return is_valid;
}

void rig_say_entry(const struct cid *cid, struct wantlist_entry entry, bool is_full)
{
    struct buffer wantlist = { 0 };
    struct buffer message = { 0 };
    entry.cid = cid_bytes(cid);
    wantlist_add_entry(&wantlist, &entry);
    if (is_full)
        buffer_append(&wantlist, view_of("\x10\x01", 2));
    message_add_wantlist(&message, buffer_view(&wantlist));
    buffer_fini(&wantlist);
    cr_assert(rig_say(&message));
}

void rig_want(size_t number, int32_t priority)
{
    rig_say_entry(rig_cid(number), (struct wantlist_entry){ .priority = priority }, false);
}
