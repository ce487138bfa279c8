#include "exchange/swarm/record.h"

#include <string.h>
#include <sys/param.h>

enum {
    KEY_BYTES = 4,
    PORT_BYTES = 2,
    FLAG_SEEDER = 1,
    FLAG_PRIVATE = 2,
    FLAG_URGENT = 0x80,
    MAX_SIZE_BITS = 21,
};

uint32_t swarm_key_of(const struct cid *cid)
{
    uint32_t key = 0;
    for (size_t i = cid->length - MIN(cid->length, KEY_BYTES); i < cid->length; i++)
        key = key << 8 | cid->bytes[i];
    return key;
}

static void append_pass(struct buffer *out, const struct swarm_pass *pass)
{
    buffer_append(out, view_of(pass->bytes, sizeof pass->bytes));
}

static void append_greeting(struct buffer *out, const struct swarm_greeting *greeting)
{
    buffer_append_byte(out, (uint8_t)((greeting->is_seeder ? FLAG_SEEDER : 0) |
                                      (greeting->is_private ? FLAG_PRIVATE : 0)));
    buffer_append_big_endian(out, PORT_BYTES, greeting->port);
    append_pass(out, &greeting->pass);
}

static uint8_t size_byte(const struct swarm_block_record *block)
{
    unsigned bits = 0;
    while (bits < MAX_SIZE_BITS && (1U << bits) < block->bytes - block->bytes / 8)
        bits++;
    return (uint8_t)(bits | (block->is_urgent ? FLAG_URGENT : 0));
}

void swarm_record_append(struct buffer *out, const struct swarm_record *record)
{
    buffer_append_byte(out, (uint8_t)record->type);
    if (record->type == SWARM_JOIN) {
        append_greeting(out, &record->join.greeting);
        append_pass(out, &record->join.shown);
        buffer_append_prefixed(out, cid_bytes(&record->join.root));
    } else if (record->type == SWARM_WELCOME) {
        append_greeting(out, &record->welcome);
    } else if (record->type == SWARM_CONTACT) {
        buffer_append_prefixed(out, peer_id_bytes(&record->contact.id));
        buffer_append_prefixed(out, multiaddr_bytes(&record->contact.address));
        append_pass(out, &record->contact.pass);
    } else if (record->type >= SWARM_WANT) {
        buffer_append_big_endian(out, KEY_BYTES, record->block.key);
        if (record->type == SWARM_WANT)
            buffer_append_byte(out, size_byte(&record->block));
    }
}

static bool take_pass(struct view *input, struct swarm_pass *pass)
{
    struct view bytes;
    if (!view_take(input, sizeof pass->bytes, &bytes))
        return false;
    memcpy(pass->bytes, bytes.data, bytes.length);
    return true;
}

static bool take_greeting(struct view *input, struct swarm_greeting *greeting)
{
    uint64_t flags = 0;
    uint64_t port = 0;
    if (!view_take_big_endian(input, 1, &flags) || !view_take_big_endian(input, PORT_BYTES, &port))
        return false;
    *greeting = (struct swarm_greeting){ .is_seeder = (flags & FLAG_SEEDER) != 0,
                                         .is_private = (flags & FLAG_PRIVATE) != 0,
                                         .port = (uint16_t)port };
    return take_pass(input, &greeting->pass);
}

static bool take_join(struct view *input, struct swarm_join *join)
{
    struct view root;
    struct error ignored;
    return take_greeting(input, &join->greeting) && take_pass(input, &join->shown) &&
           view_take_prefixed(input, &root) && cid_decode(root, &join->root, &ignored);
}

static bool take_contact(struct view *input, struct swarm_contact *contact)
{
    struct view id;
    struct view address;
    struct error ignored;
    return view_take_prefixed(input, &id) && peer_id_decode(id, &contact->id, &ignored) &&
           view_take_prefixed(input, &address) &&
           multiaddr_decode(address, &contact->address, &ignored) &&
           take_pass(input, &contact->pass);
}

static bool take_block(struct view *input, bool has_size, struct swarm_block_record *block)
{
    uint64_t key = 0;
    uint64_t size = 0;
    if (!view_take_big_endian(input, KEY_BYTES, &key) ||
        (has_size && !view_take_big_endian(input, 1, &size)) || size % FLAG_URGENT > MAX_SIZE_BITS)
        return false;
    *block = (struct swarm_block_record){ (uint32_t)key, 1U << (size % FLAG_URGENT),
                                          size >= FLAG_URGENT };
    return true;
}

bool swarm_record_take(struct view *input, struct swarm_record *record)
{
    uint64_t type = 0;
    if (!view_take_big_endian(input, 1, &type) || type < SWARM_JOIN || type > SWARM_DONE)
        return false;
    record->type = (enum swarm_record_type)type;
    if (type == SWARM_JOIN)
        return take_join(input, &record->join);
    if (type == SWARM_WELCOME)
        return take_greeting(input, &record->welcome);
    if (type == SWARM_CONTACT)
        return take_contact(input, &record->contact);
    return type < SWARM_WANT || take_block(input, type == SWARM_WANT, &record->block);
}
