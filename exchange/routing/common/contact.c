#include "exchange/routing/common/contact.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

static struct peer_record record_of(const struct contact *contact)
{
    struct peer_record record = { .id = contact->id };
    struct view rest = view_of(contact->addresses, contact->length);
    while (record.address_count < PEER_MAX_ADDRESSES &&
           view_take_prefixed(&rest, &record.addresses[record.address_count]))
        record.address_count++;
    return record;
}

static bool name_is_local(const char *name)
{
    static const char *const endings[] = { "localhost", "local", "localdomain", "internal",
                                           "lan",       "home",  "arpa" };
    const char *last_dot = strrchr(name, '.');
    for (size_t i = 0; last_dot != NULL && i < COUNT_OF(endings); i++) {
        if (strcasecmp(last_dot + 1, endings[i]) == 0)
            return true;
    }
    return last_dot == NULL;
}

bool address_is_local(const struct multiaddr *address)
{
    struct endpoint endpoint;
    if (!multiaddr_endpoint(address, &endpoint))
        return true;
    return endpoint.kind == ENDPOINT_IP
               ? ip_scope_of((const struct sockaddr *)&endpoint.socket) != IP_PUBLIC
               : name_is_local(endpoint.name);
}

// Those of the better transports come first, so that they are what is kept of too many.
static void insert_once(struct contact *contact, const struct multiaddr *address)
{
    const size_t rank = transport_rank(address);
    size_t position = 0;
    struct view rest = view_of(contact->addresses, contact->length);
    for (struct view known; view_take_prefixed(&rest, &known);) {
        if (view_equal(known, multiaddr_bytes(address)))
            return;
        struct multiaddr other = { .length = (uint16_t)known.length };
        memcpy(other.bytes, known.data, known.length);
        if (transport_rank(&other) <= rank)
            position = contact->length - rest.length;
    }
    struct buffer all = { 0 };
    buffer_append(&all, view_of(contact->addresses, position));
    buffer_append_prefixed(&all, multiaddr_bytes(address));
    if (all.length <= sizeof contact->addresses) {
        buffer_append(&all, view_of(contact->addresses + position, contact->length - position));
        rest = view_of(all.data, MIN(all.length, sizeof contact->addresses));
        for (struct view kept; view_take_prefixed(&rest, &kept);)
            contact->length = (uint16_t)(rest.data - all.data);
        memcpy(contact->addresses, all.data, contact->length);
    }
    buffer_fini(&all);
}

enum address_verdict contact_add_address(struct contact *contact, const struct multiaddr *address)
{
    struct multiaddr bare = *address;
    struct peer_id named;
    multiaddr_take_peer(&bare, &named);
    if (multiaddr_missing_transport(&bare) != NULL)
        return ADDRESS_LACKS_TRANSPORT;
    // A name that passes is checked again once it is resolved.
    if (contact->reach == REACH_PUBLIC_ONLY && address_is_local(&bare))
        return ADDRESS_OUT_OF_REACH;
    insert_once(contact, &bare);
    return ADDRESS_USABLE;
}

bool contact_merge(struct contact *contact, const struct contact *other)
{
    const struct contact before = *contact;
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const size_t count = contact_addresses(other, addresses);
    for (size_t i = 0; i < count; i++)
        contact_add_address(contact, &addresses[i]);
    return !view_equal(view_of(before.addresses, before.length),
                       view_of(contact->addresses, contact->length));
}

struct contact contact_of_record(const struct peer_record *record, enum reach reach)
{
    struct contact contact = { .id = record->id, .reach = reach };
    for (size_t i = 0; i < record->address_count; i++) {
        struct multiaddr address;
        struct error ignored;
        if (multiaddr_decode(record->addresses[i], &address, &ignored))
            contact_add_address(&contact, &address);
    }
    return contact;
}

struct contact contact_of_peer(const struct peer_info *peer, enum reach reach)
{
    struct contact contact = { .id = peer->id, .reach = reach };
    if (!peer->inbound)
        contact_add_address(&contact, &peer->address);
    for (size_t i = 0; i < peer->listen_address_count; i++)
        contact_add_address(&contact, &peer->listen_addresses[i]);
    return contact;
}

bool contact_parse(const char *text, struct contact *contact, struct error *error)
{
    *contact = (struct contact){ .reach = REACH_ANYWHERE };
    struct multiaddr address;
    if (!multiaddr_parse(view_of_string(text), &address, error))
        return false;
    if (!multiaddr_take_peer(&address, &contact->id))
        return FAIL(error, STATUS_USAGE, "%s does not end in /p2p/ID", text);
    if (contact_add_address(contact, &address) != ADDRESS_USABLE)
        return FAIL(error, STATUS_USAGE, "%s is not an address that can be dialled", text);
    return true;
}

size_t contact_addresses(const struct contact *contact,
                         struct multiaddr out[static PEER_MAX_ADDRESSES])
{
    const struct peer_record record = record_of(contact);
    for (size_t i = 0; i < record.address_count; i++) {
        out[i].length = (uint16_t)record.addresses[i].length;
        memcpy(out[i].bytes, record.addresses[i].data, out[i].length);
    }
    return record.address_count;
}

void contact_encode(const struct contact *contact, struct buffer *out)
{
    const struct peer_record record = record_of(contact);
    peer_record_encode(&record, out);
}
