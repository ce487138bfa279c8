#include "exchange/routing/mdns/mdns_packet.h"

#include <arpa/nameser.h>
#include <resolv.h>
#include <string.h>
#include <strings.h>

#define SERVICE "_p2p._udp.local"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_AUTHORITATIVE = 0x0400,
    TTL_S = 120,
    DUMMY_PORT = 4001, // addresses are in the TXT record; resolvers want an SRV record all the same
    MAX_TEXT_BYTES = 1000, // keeps an answer within one Ethernet frame
    INSTANCE_BYTES = 32,
};

static void append_numbers(struct buffer *out, const uint16_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_append_big_endian(out, 2, numbers[i]);
}

// `label` may be empty.
static void append_name(struct buffer *out, struct view label, const char *domain)
{
    if (label.length > 0)
        buffer_append_prefixed(out, label);
    out->length += (size_t)dn_comp(domain, buffer_reserve(out, NS_MAXCDNAME), NS_MAXCDNAME, 0, 0);
}

// Follows the record's name. Empties `data`.
static void append_record(struct buffer *out, uint16_t type, struct buffer *data)
{
    append_numbers(out, (uint16_t[]){ type, ns_c_in, 0, TTL_S, (uint16_t)data->length }, 5);
    buffer_append(out, buffer_view(data));
    data->length = 0;
}

void mdns_encode_query(struct buffer *out)
{
    append_numbers(out, (uint16_t[]){ 0, 0, 1, 0, 0, 0 }, 6);
    append_name(out, view_of(NULL, 0), SERVICE);
    append_numbers(out, (uint16_t[]){ ns_t_ptr, ns_c_in }, 2);
}

static void append_address_texts(struct buffer *out, const char *id,
                                 const struct multiaddr *addresses, size_t count)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < count; i++) {
        text.length = 0;
        buffer_printf(&text, DNSADDR_PREFIX "%s/p2p/%s", multiaddr_format(&addresses[i]).text, id);
        if (text.length > UINT8_MAX || out->length + text.length >= MAX_TEXT_BYTES)
            continue;
        buffer_append_byte(out, (uint8_t)text.length);
        buffer_append(out, buffer_view(&text));
    }
    buffer_fini(&text);
}

void mdns_encode_answer(const struct peer_id *id, const struct multiaddr *addresses, size_t count,
                        struct in_addr interface, struct buffer *out)
{
    const struct peer_id_text id_text = peer_id_format(id);
    const struct view instance =
        view_of(id_text.text + strlen(id_text.text) - INSTANCE_BYTES, INSTANCE_BYTES);
    struct buffer data = { 0 };
    append_numbers(out, (uint16_t[]){ 0, FLAG_RESPONSE | FLAG_AUTHORITATIVE, 0, 1, 0, 3 }, 6);

    append_name(out, view_of(NULL, 0), SERVICE);
    append_name(&data, instance, SERVICE);
    append_record(out, ns_t_ptr, &data);

    append_name(out, instance, SERVICE);
    append_address_texts(&data, id_text.text, addresses, count);
    append_record(out, ns_t_txt, &data);

    append_name(out, instance, SERVICE);
    append_numbers(&data, (uint16_t[]){ 0, 0, DUMMY_PORT }, 3);
    append_name(&data, instance, "local");
    append_record(out, ns_t_srv, &data);

    append_name(out, instance, "local");
    buffer_append(&data, view_of(&interface, sizeof interface));
    append_record(out, ns_t_a, &data);
    buffer_fini(&data);
}

struct mdns_entry {
    char name[NS_MAXDNAME];
    uint64_t type;
};

// What a question and a record both start with.
static bool take_entry(struct view whole, struct view *rest, struct mdns_entry *entry)
{
    const int length = dn_expand(whole.data, whole.data + whole.length, rest->data, entry->name,
                                 sizeof entry->name);
    struct view skipped;
    return length > 0 && view_take(rest, (uint64_t)length, &skipped) &&
           view_take_big_endian(rest, 2, &entry->type) && view_take(rest, 2, &skipped);
}

static void add_address(struct mdns_packet *packet, struct view text)
{
    struct multiaddr address;
    struct peer_id id;
    if (!multiaddr_parse_dnsaddr(text, &address) || !multiaddr_take_peer(&address, &id))
        return;
    size_t place = 0;
    while (place < packet->peer_count && !peer_id_equal(&packet->peers[place].id, &id))
        place++;
    if (place == MDNS_MAX_PACKET_PEERS)
        return;
    if (place == packet->peer_count)
        packet->peers[place] = (struct contact){ .id = id, .reach = REACH_ANYWHERE };
    if (contact_add_address(&packet->peers[place], &address) == ADDRESS_USABLE &&
        place == packet->peer_count)
        packet->peer_count++;
}

static bool take_record(struct view whole, struct view *rest, struct mdns_packet *packet)
{
    struct mdns_entry entry;
    uint64_t ttl_s = 0, length = 0;
    struct view data;
    if (!take_entry(whole, rest, &entry) || !view_take_big_endian(rest, 4, &ttl_s) ||
        !view_take_big_endian(rest, 2, &length) || !view_take(rest, length, &data))
        return false;
    if (entry.type != ns_t_txt || ttl_s == 0 || strcasestr(entry.name, "." SERVICE) == NULL)
        return true;
    struct view text;
    while (view_take_big_endian(&data, 1, &length) && view_take(&data, length, &text))
        add_address(packet, text);
    return true;
}

bool mdns_decode(struct view bytes, struct mdns_packet *packet)
{
    enum { ID, FLAGS, QUESTIONS, ANSWERS, AUTHORITIES, ADDITIONALS, HEADER_FIELDS };
    uint64_t header[HEADER_FIELDS];
    struct view rest = bytes;
    for (size_t i = 0; i < HEADER_FIELDS; i++) {
        if (!view_take_big_endian(&rest, 2, &header[i]))
            return false;
    }
    const bool is_response = (header[FLAGS] & FLAG_RESPONSE) != 0;
    packet->asks_for_peers = false;
    packet->peer_count = 0;
    for (uint64_t i = 0; i < header[QUESTIONS]; i++) {
        struct mdns_entry entry;
        if (!take_entry(bytes, &rest, &entry))
            return false;
        if (!is_response && (entry.type == ns_t_ptr || entry.type == ns_t_any))
            packet->asks_for_peers |= strcasecmp(entry.name, SERVICE) == 0;
    }
    const uint64_t records = header[ANSWERS] + header[AUTHORITIES] + header[ADDITIONALS];
    for (uint64_t i = 0; is_response && i < records; i++) {
        if (!take_record(bytes, &rest, packet))
            return false;
    }
    return true;
}
