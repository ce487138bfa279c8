#include "tests/exchange/bitswap/fixture.h"

#include "exchange/delta/compression.h"

#include <sys/param.h>

struct engine_fixture fixture = { .block_bytes = 2000, .stored_count = 100 };

static struct cid cids[FIXTURE_MAX_BLOCKS];
static size_t cid_count;

struct block *fixture_block(size_t number)
{
    struct buffer data = { 0 };
    buffer_printf(&data, "%-*zu", (int)fixture.block_bytes, number);
    const struct cid cid = cid_of_sha2_256(0, CODEC_DAG_PB, buffer_view(&data));
    struct block *block = block_new(&cid, buffer_view(&data), NULL);
    buffer_fini(&data);
    return block;
}

const struct cid *fixture_cid(size_t number)
{
    for (; cid_count <= number; cid_count++) {
        struct block *block = fixture_block(cid_count);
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
    return FIXTURE_MAX_BLOCKS;
}

static enum store_result stat_block(void *context, struct task *task, const struct cid *cid,
                                    struct store_entry *entry)
{
    (void)context, (void)task;
    entry->size = (uint32_t)fixture.block_bytes;
    return number_of(cid_bytes(cid), fixture.stored_count) < fixture.stored_count ? STORE_DONE
                                                                                  : STORE_MISSING;
}

enum store_result fixture_get_block(void *context, struct task *task, const struct cid *cid,
                                    struct block **block, struct store_op **op)
{
    (void)context, (void)task, (void)op;
    const size_t number = number_of(cid_bytes(cid), fixture.stored_count);
    *block = number < fixture.stored_count ? fixture_block(number) : NULL;
    return *block != NULL ? STORE_DONE : STORE_MISSING;
}

static void write_outbound(struct bitswap_peer *to, enum outbound outbound, struct view bytes,
                           struct blob *owner)
{
    (void)to;
    cr_assert(owner != NULL || bytes.length < 300 * KIB, "a large block was copied");
    buffer_append(&fixture.outbounds[outbound], bytes);
}

static size_t queued_bytes(const struct bitswap_peer *to, enum outbound outbound)
{
    (void)to;
    return fixture.outbounds[outbound].length;
}

static void close_outbound(struct bitswap_peer *to, enum outbound outbound)
{
    (void)to;
    buffer_fini(&fixture.outbounds[outbound]);
}

static uint64_t received_bytes(const struct bitswap_peer *from)
{
    (void)from;
    return fixture.wire_bytes;
}

static uint64_t round_trip_us(const struct bitswap_peer *to)
{
    (void)to;
    return fixture.round_trip_us;
}

static void disconnect(struct bitswap_peer *on, const char *reason)
{
    (void)on, (void)reason;
    fixture.disconnects++;
}

static void ban(struct bitswap_peer *banned, const char *reason)
{
    (void)banned;
    fixture.ban_reason = reason;
}

static void ignore(struct bitswap_peer *ignored)
{
    (void)ignored;
}

void fixture_set_up(void)
{
    static const struct engine_transport transport = {
        ignore, write_outbound, queued_bytes, close_outbound, received_bytes,
        ban,    ignore,         disconnect,   round_trip_us,  NULL,
    };
    fixture.runtime = virtual_runtime_new();
    engine_init(&fixture.engine, fixture.runtime, &transport,
                (struct block_reader){ stat_block, fixture_get_block, NULL });
    bitswap_peer_init(&fixture.peer, &fixture.engine);
    bitswap_peer_connected(&fixture.peer);
}

void fixture_tear_down(void)
{
    bitswap_peer_fini(&fixture.peer);
    cr_assert_eq(fixture.engine.want_count + fixture.engine.queued_bytes +
                     fixture.engine.query_bytes + fixture.engine.packing_bytes +
                     table_count(&fixture.engine.awaited),
                 0);
    engine_fini(&fixture.engine);
    virtual_runtime_advance(fixture.runtime, 0); // for jobs that are under way
    virtual_runtime_free(fixture.runtime);
    buffer_fini(&fixture.heard);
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
                  number_of(entry->cid, FIXTURE_MAX_BLOCKS));
    buffer_printf(context, entry->is_cancel ? " " : "@%d ", INT32_MAX - MAX(entry->priority, 0));
}

static void hear_block(void *context, struct cid_prefix prefix, struct view data)
{
    struct cid cid;
    struct error error;
    if (!cid_compute(prefix, data, &cid, &error))
        return;
    const size_t number = number_of(cid_bytes(&cid), FIXTURE_MAX_BLOCKS);
    if (number < FIXTURE_MAX_BLOCKS)
        buffer_printf(context, "%zu ", number);
    else
        buffer_printf(context, "%s ", cid_format(&cid).text);
}

static void hear_presence(void *context, const struct cid *cid, bool has)
{
    buffer_printf(context, "%s:%zu ", has ? "have" : "lack",
                  number_of(cid_bytes(cid), FIXTURE_MAX_BLOCKS));
}

static void hear_extension(void *context, enum message_extension kind, struct view value)
{
    static const struct message_visitor blocks = { .block = hear_block };
    if (kind != EXTENSION_PACKED) {
        buffer_printf(context, kind == EXTENSION_ANSWER ? "answer:%d " : "compress:%d ",
                      value.data[0]);
        return;
    }
    struct blob *unpacked = blob_new(compression_declared_bytes(value));
    buffer_printf(context, "packed( ");
    cr_assert(compression_unpack(value, view_of(NULL, 0), unpacked->data, unpacked->length) &&
              message_visit(blob_view(unpacked), &blocks, context));
    buffer_printf(context, ") ");
    blob_release(unpacked);
}

static const struct message_visitor listener = { hear_full, hear_entry, hear_block, hear_presence,
                                                 hear_extension };

const char *fixture_read_all(void)
{
    fixture.heard.length = 0;
    for (virtual_runtime_advance(fixture.runtime, 0);
         fixture.outbounds[0].length + fixture.outbounds[1].length > 0;) {
        for (enum outbound outbound = 0; outbound < OUTBOUND_COUNT; outbound++) {
            struct view rest = buffer_view(&fixture.outbounds[outbound]);
            for (struct view message; view_take_prefixed(&rest, &message);) {
                cr_assert(message_visit(message, &listener, &fixture.heard));
                buffer_printf(&fixture.heard, "|");
            }
            fixture.outbounds[outbound].length = 0;
            bitswap_peer_drained(&fixture.peer, outbound);
        }
        virtual_runtime_advance(fixture.runtime, 0);
    }
    return buffer_string(&fixture.heard);
}

bool fixture_say(struct buffer *message)
{
    struct blob *blob = blob_copy(buffer_view(message));
    const bool is_valid = bitswap_peer_receive(&fixture.peer, blob);
    blob_release(blob);
    buffer_fini(message);
    return is_valid;
}

void fixture_say_entry(const struct cid *cid, struct wantlist_entry entry, bool is_full)
{
    struct buffer wantlist = { 0 };
    struct buffer message = { 0 };
    entry.cid = cid_bytes(cid);
    wantlist_add_entry(&wantlist, &entry);
    if (is_full)
        buffer_append(&wantlist, view_of("\x10\x01", 2));
    message_add_wantlist(&message, buffer_view(&wantlist));
    buffer_fini(&wantlist);
    cr_assert(fixture_say(&message));
}

void fixture_want(size_t number, int32_t priority)
{
    fixture_say_entry(fixture_cid(number), (struct wantlist_entry){ .priority = priority }, false);
}
