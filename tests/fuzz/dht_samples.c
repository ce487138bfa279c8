#include "tests/fuzz/dht_samples.h"

#include "exchange/routing/names/ipns_record.h"
#include "tests/exchange/routing/signed_name.h"

#include <netinet/in.h>
#include <string.h>

struct contact invented_contact(uint32_t number)
{
    struct contact contact = { .id = { 2 + SHA2_256_BYTES, { HASH_SHA2_256, SHA2_256_BYTES } },
                               .reach = REACH_ANYWHERE };
    memcpy(contact.id.bytes + 2, &number, sizeof number);
    const struct sockaddr_in socket = { .sin_family = AF_INET,
                                        .sin_port = htons(4001),
                                        .sin_addr = {
                                            htonl((11 * 256 + number % 4096) << 16 | 1) } };
    const struct multiaddr address = multiaddr_of_socket((const struct sockaddr *)&socket);
    REQUIRE(contact_add_address(&contact, &address) == ADDRESS_USABLE);
    return contact;
}

void append_dht_message(struct buffer *out, const struct dht_message *message)
{
    struct buffer prefixed = { 0 };
    dht_message_encode(message, &prefixed);
    struct view rest = buffer_view(&prefixed), body;
    REQUIRE(view_take_prefixed(&rest, &body) && rest.length == 0);
    buffer_append(out, body);
    buffer_fini(&prefixed);
}

void append_name_message(struct buffer *out, enum dht_message_type type, uint64_t sequence,
                         struct view value)
{
    const struct identity *owner = example_identity(NAME_OWNER);
    struct buffer key = { 0 }, record = { 0 }, text = { 0 };
    buffer_append(&text, take_up_to(&value, UINT8_MAX));
    ipns_key_append(&owner->id, &key);
    sign_name(owner, buffer_string(&text), sequence, "2100-01-01T00:00:00Z", &record);
    append_dht_message(
        out, &(struct dht_message){ type, buffer_view(&key), .value = buffer_view(&record) });
    buffer_fini(&key);
    buffer_fini(&record);
    buffer_fini(&text);
}
