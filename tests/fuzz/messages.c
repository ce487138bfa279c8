// Messages that arrive whole: identify and the control protocol.
#include "daemon/control/wire.h"
#include "exchange/p2p/protocols/identify.h"
#include "exchange/p2p/protocols/identify.pb.h"
#include "tests/fuzz/fuzz.h"

#include <nanomsg/nn.h>
#include <string.h>

static bool copy_description(struct view input, struct buffer *out)
{
    struct description description;
    if (!description_decode(input, &description))
        return false;
    REQUIRE(lies_within(description.agent, input));
    append_field(out, identify_message_agent_version_tag, description.agent);
    for (size_t i = 0; i < description.address_count; i++) {
        REQUIRE(multiaddr_missing_transport(&description.addresses[i]) == NULL);
        append_field(out, identify_message_listen_addrs_tag,
                     multiaddr_bytes(&description.addresses[i]));
    }
    for (size_t i = 0; i < description.protocols.count; i++)
        append_field(out, identify_message_protocols_tag,
                     view_of_string(description.protocols.items[i]));
    string_list_fini(&description.protocols);
    return true;
}

static bool run_identify(struct view input)
{
    return is_stable(input, copy_description);
}

static void seed_identify(struct seeds *seeds)
{
    const struct multiaddr address = example_address("/ip4/192.0.2.1/tcp/4001");
    append_field(&seeds->draft, identify_message_listen_addrs_tag, multiaddr_bytes(&address));
    append_field(&seeds->draft, identify_message_observed_addr_tag, multiaddr_bytes(&address));
    append_field(&seeds->draft, identify_message_protocols_tag, LITERAL("/ipfs/bitswap/1.2.0"));
    append_field(&seeds->draft, identify_message_agent_version_tag, LITERAL("blockfetch"));
    seeds_add_draft(seeds);
}

const struct fuzz_target identify_target = { "identify", run_identify, seed_identify };

enum record_kind { RECORD_WANT, RECORD_BLOCK, RECORD_DELIVERY, RECORD_LEAF, RECORD_KINDS };

static bool copy_record(enum record_kind kind, struct message *message, struct buffer *out)
{
    struct want want;
    struct delivery delivery;
    struct leaf_record leaf;
    struct view data;
    struct error error;
    if (kind == RECORD_WANT && wire_take_want(&message->records, &want, &error)) {
        wire_append_want(out, &want);
    } else if (kind == RECORD_BLOCK &&
               wire_take_block(&message->records, &want.cid, &data, &error)) {
        wire_append_block_head(out, &want.cid, data.length);
        buffer_append(out, data);
    } else if (kind == RECORD_DELIVERY && wire_take_delivery(message, &delivery, &error)) {
        REQUIRE(delivery.error == NULL || delivery.error->status != STATUS_OK);
        wire_append_delivery_head(out, &delivery);
        if (delivery.block != NULL)
            buffer_append(out, delivery.block->data);
        block_release(delivery.block);
    } else if (kind == RECORD_LEAF && wire_take_leaf(&message->records, &leaf, &error)) {
        REQUIRE(leaf.length > 0 || !leaf.is_hint);
        REQUIRE(leaf.length == 0 ||
                leaf.head.length + leaf.length + leaf.tail.length <= BLOCK_MAX_BYTES);
        wire_append_leaf(out, &leaf);
    } else {
        return false;
    }
    return true;
}

static void append_control(struct buffer *out, enum record_kind kind, const json_t *header,
                           struct view records)
{
    const size_t text_length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    void *message = message_encode(header, &records, 1);
    buffer_append_byte(out, (uint8_t)kind);
    buffer_append(out, view_of(message, varint_length(text_length) + text_length + records.length));
    nn_freemsg(message);
}

// The kind of its records, then a message.
static bool copy_control(struct view input, struct buffer *out)
{
    const enum record_kind kind = take_byte(&input) % RECORD_KINDS;
    void *received = memcpy(memory_require(nn_allocmsg(input.length, 0)), input.data, input.length);
    struct message message;
    struct buffer records = { 0 };
    struct error error;
    bool valid = message_decode(received, input.length, &message, &error);
    while (valid && message.records.length > 0)
        valid = copy_record(kind, &message, &records);
    if (valid) {
        append_control(out, kind, message.header, buffer_view(&records));
        error_of_json(message.header, &error);
        REQUIRE(error.status > STATUS_OK && error.status <= STATUS_STORAGE);
        json_decref(memory_require(error_to_json(&error)));
    }
    buffer_fini(&records);
    message_fini(&message);
    return valid;
}

static bool run_control(struct view input)
{
    return is_stable(input, copy_control);
}

static void seed_control(struct seeds *seeds)
{
    const struct error error = { STATUS_NOT_FOUND, "not found" };
    struct block block = { .cid = example_cid(1, CODEC_RAW), .data = LITERAL("sample") };
    struct buffer records[RECORD_KINDS] = { 0 };
    wire_append_want(&records[RECORD_WANT], &(struct want){ block.cid, 1, 300, true, true });
    wire_append_block_head(&records[RECORD_BLOCK], &block.cid, block.data.length);
    buffer_append(&records[RECORD_BLOCK], block.data);
    const struct delivery deliveries[] = { { .error = &error },
                                           { .size = 6 },
                                           { .block = &block } };
    for (size_t i = 0; i < COUNT_OF(deliveries); i++)
        wire_append_delivery_head(&records[RECORD_DELIVERY], &deliveries[i]);
    buffer_append(&records[RECORD_DELIVERY], block.data);
    struct leaf_record leaf =
        leaf_record_of(&block.cid, block.data, view_of(block.data.data + 1, 4), 7);
    leaf.path = LITERAL("/file");
    wire_append_leaf(&records[RECORD_LEAF], &leaf);
    leaf = leaf_record_of(&block.cid, block.data, view_of(NULL, 0), 0);
    wire_append_leaf(&records[RECORD_LEAF], &leaf);

    json_t *header = error_to_json(&error);
    for (enum record_kind kind = RECORD_WANT; kind < RECORD_KINDS; kind++) {
        append_control(&seeds->draft, kind, header, buffer_view(&records[kind]));
        seeds_add_draft(seeds);
        buffer_fini(&records[kind]);
    }
    json_decref(header);
}

const struct fuzz_target control_target = { "control", run_control, seed_control };
