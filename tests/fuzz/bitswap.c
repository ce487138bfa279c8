// Bitswap: each part of the input is a message from one peer to an engine that both asks and
// serves.
#include "exchange/bitswap/engine.h"
#include "exchange/delta/compression.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/virtual_runtime.h"

struct bitswap_copy {
    struct view input;
    struct buffer *out;
};

static void copy_full_wantlist(void *context)
{
    const struct bitswap_copy *copy = context;
    message_add_wantlist(copy->out, LITERAL("\x10\x01"));
}

static void copy_entry(void *context, const struct wantlist_entry *entry)
{
    const struct bitswap_copy *copy = context;
    REQUIRE(lies_within(entry->cid, copy->input));
    struct buffer wantlist = { 0 };
    wantlist_add_entry(&wantlist, entry);
    message_add_wantlist(copy->out, buffer_view(&wantlist));
    buffer_fini(&wantlist);
}

static void copy_block(void *context, struct cid_prefix prefix, struct view data)
{
    const struct bitswap_copy *copy = context;
    REQUIRE(lies_within(data, copy->input));
    struct block block = { .data = data };
    struct error error;
    if (!cid_compute(prefix, data, &block.cid, &error))
        return;
    REQUIRE(block_verify(&block.cid, data, &error));
    message_add_block_header(copy->out, &block, prefix.version == 0 ? BITSWAP_1_0 : BITSWAP_1_2);
    buffer_append(copy->out, data);
}

static void copy_presence(void *context, const struct cid *cid, bool has)
{
    const struct bitswap_copy *copy = context;
    message_add_presence(copy->out, cid_bytes(cid), has);
}

static void copy_extension(void *context, enum message_extension kind, struct view value)
{
    const struct bitswap_copy *copy = context;
    REQUIRE(lies_within(value, copy->input));
    message_add_extension(copy->out, kind, value);
}

static bool copy_bitswap(struct view input, struct buffer *out)
{
    static const struct message_visitor visitor = { copy_full_wantlist, copy_entry, copy_block,
                                                    copy_presence, copy_extension };
    return message_visit(input, &visitor, &(struct bitswap_copy){ input, out });
}

struct trade {
    struct bitswap_peer peer;
    struct source_observer observer;
    struct buffer outbounds[OUTBOUND_COUNT];
    struct block *shelved; // NULL until it has been added
};

static struct trade *trade_of(const struct bitswap_peer *peer)
{
    return CONTAINER_OF(peer, struct trade, peer);
}

static void write_outbound(struct bitswap_peer *peer, enum outbound outbound, struct view bytes,
                           struct blob *owner_or_null)
{
    (void)owner_or_null;
    buffer_append(&trade_of(peer)->outbounds[outbound], bytes);
}

static size_t queued_bytes(const struct bitswap_peer *peer, enum outbound outbound)
{
    return trade_of(peer)->outbounds[outbound].length;
}

// All that the engine writes is whole, well-formed messages.
static void empty_outbound(struct bitswap_peer *peer, enum outbound outbound)
{
    struct buffer *written = &trade_of(peer)->outbounds[outbound];
    for (struct view rest = buffer_view(written), message; rest.length > 0;)
        REQUIRE(view_take_prefixed(&rest, &message) && is_stable(message, copy_bitswap));
    buffer_fini(written);
}

static uint64_t received_bytes(const struct bitswap_peer *peer)
{
    (void)peer;
    return 0;
}

static void ban(struct bitswap_peer *peer, const char *reason)
{
    REQUIRE(peer->is_banned && reason[0] != '\0');
}

static void release(struct bitswap_peer *peer)
{
    REQUIRE(!bitswap_peer_is_source(peer));
}

static enum store_result stat_shelved(void *context, struct task *task, const struct cid *cid,
                                      struct store_entry *entry)
{
    (void)task;
    const struct block *shelved = ((const struct trade *)context)->shelved;
    entry->size = BLOCK_MAX_BYTES; // too large to be sent in place of HAVE
    return shelved != NULL && cid_equal(cid, &shelved->cid) ? STORE_DONE : STORE_MISSING;
}

static enum store_result get_shelved(void *context, struct task *task, const struct cid *cid,
                                     struct block **block, struct store_op **op)
{
    (void)op;
    const enum store_result result = stat_shelved(context, task, cid, &(struct store_entry){ 0 });
    if (result == STORE_DONE)
        *block = block_retain(((struct trade *)context)->shelved);
    return result;
}

static bool on_report(struct source_observer *observer, const struct source_report *report)
{
    (void)observer;
    REQUIRE(report->news != SOURCE_BLOCK || cid_matches(&report->block->cid, report->block->data));
    return false;
}

static bool take_message(struct trade *trade, struct blob *message, uint8_t flags)
{
    struct bitswap_peer *peer = &trade->peer;
    struct engine *engine = peer->engine;
    const struct cid cid = example_cid(1, CODEC_DAG_PB);
    bitswap_peer_speaks(peer, (enum bitswap_version)((flags & 3) % 3));
    if (flags & 4)
        peer->source.kind->ask(&peer->source, &cid, QUESTION_BLOCK);
    const bool valid = bitswap_peer_receive(peer, message);
    REQUIRE(valid == is_stable(blob_view(message), copy_bitswap));
    virtual_runtime_advance(engine->runtime, flags & 8 ? 40000 : flags & 16 ? 1 : 0);
    if ((flags & 32) && trade->shelved == NULL) {
        trade->shelved = block_new(&cid, LITERAL("sample"), NULL);
        engine_block_added(engine, trade->shelved);
    }
    if (flags & 64)
        peer->source.kind->remind(&peer->source, &cid, QUESTION_HAVE);
    for (enum outbound outbound = 0; outbound < OUTBOUND_COUNT && (flags & 128); outbound++) {
        empty_outbound(peer, outbound);
        bitswap_peer_drained(peer, outbound);
    }
    REQUIRE(engine->want_count == table_count(&peer->ledger.wants));
    REQUIRE(engine->queued_bytes == queued_bytes(peer, OUTBOUND_BLOCKS));
    return valid;
}

// A part's first byte says what else happens around its message.
static bool run_bitswap(struct view input)
{
    static const struct engine_transport transport = {
        NULL, write_outbound, queued_bytes, empty_outbound, received_bytes,
        ban,  release,        NULL,         received_bytes, NULL,
    };
    struct runtime *runtime = virtual_runtime_new();
    struct trade trade = { .observer.report = on_report };
    struct engine engine;
    engine_init(&engine, runtime, &transport,
                (struct block_reader){ stat_shelved, get_shelved, &trade });
    bitswap_peer_init(&trade.peer, &engine);
    struct source *source = bitswap_peer_source(&trade.peer, "peer");
    source->observer = &trade.observer;
    bitswap_peer_connected(&trade.peer);
    trade.peer.speaks_delta = trade.peer.unpacker.has_asked = true;

    struct parts parts = parts_of(input);
    bool valid = true;
    for (size_t i = 0; i < parts.count; i++) {
        struct view part = parts_at(&parts, i);
        const uint8_t flags = take_byte(&part);
        struct blob *message = blob_copy(part);
        valid &= take_message(&trade, message, flags);
        blob_release(message);
    }
    parts_fini(&parts);

    bitswap_peer_disconnected(&trade.peer, "the input has ended");
    REQUIRE(engine.want_count == 0 && engine.queued_bytes == 0);
    REQUIRE(table_count(&engine.awaited) == 0);
    source_release(source);
    bitswap_peer_fini(&trade.peer);
    engine_fini(&engine);
    virtual_runtime_advance(runtime, 0); // for hashing that is under way
    REQUIRE(!virtual_runtime_step(runtime));
    virtual_runtime_free(runtime);
    block_release(trade.shelved);
    return valid;
}

static void add_packed_block(struct buffer *out, const struct cid *cid)
{
    static const uint8_t zeroes[300];
    struct buffer message = { 0 };
    struct buffer frame = { 0 };
    struct bitswap_copy copy = { view_of(zeroes, sizeof zeroes), &message };
    copy_block(&copy, cid_prefix_of(cid), copy.input);
    REQUIRE(compression_pack(buffer_view(&message), view_of(NULL, 0), &frame));
    message_add_extension(out, EXTENSION_PACKED, buffer_view(&frame));
    buffer_fini(&message);
    buffer_fini(&frame);
}

static void seed_bitswap(struct seeds *seeds)
{
    for (uint8_t version = 0; version <= 1; version++) {
        const struct cid cid = example_cid(version, CODEC_DAG_PB);
        struct bitswap_copy copy = { cid_bytes(&cid), &seeds->draft };
        buffer_append_byte(&seeds->draft, 4 | 16 | 32 | 128);
        copy_full_wantlist(&copy);
        copy_entry(&copy, &(struct wantlist_entry){ copy.input, 7, false, version == 0, true,
                                                    LITERAL("\1\0") });
        copy_presence(&copy, &cid, version == 0);
        buffer_append(&seeds->draft, LITERAL(PART_SEPARATOR "\x08"));
        copy_entry(&copy, &(struct wantlist_entry){ .cid = copy.input, .is_cancel = version == 0 });
        copy.input = LITERAL("sample");
        copy_block(&copy, cid_prefix_of(&cid), copy.input);
        message_add_extension(&seeds->draft, EXTENSION_COMPRESS, LITERAL("\1"));
        message_add_extension(&seeds->draft, EXTENSION_ANSWER, LITERAL("\1\0"));
        add_packed_block(&seeds->draft, &cid);
        seeds_add_draft(seeds);
    }
}

const struct fuzz_target bitswap_target = { "bitswap", run_bitswap, seed_bitswap };
