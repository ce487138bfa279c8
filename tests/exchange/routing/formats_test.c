// DHT messages, mDNS packets and IPNS records, whole and damaged.
#include "exchange/routing/ipns_record.h"
#include "exchange/routing/mdns_packet.h"
#include "tests/exchange/routing/signed_name.h"
#include "tests/support/random.h"
#include "tests/support/shell.h"

TestSuite(routing_formats, .timeout = 60);

static const int64_t year_2030 = 1893456000;

// On the heap and of its exact size, so that the sanitizer sees any read beyond it.
static struct blob *damaged(struct view bytes, struct random *random)
{
    if (random_chance(random, 30))
        return blob_copy(view_of(bytes.data, random_below(random, bytes.length)));
    struct blob *copy = blob_copy(bytes);
    copy->data[random_below(random, bytes.length)] ^= (uint8_t)(1 + random_below(random, 255));
    return copy;
}

static bool lies_within(struct view part, const struct blob *whole)
{
    return part.length == 0 ||
           (part.data >= whole->data && part.data + part.length <= whole->data + whole->length);
}

Test(routing_formats, a_dht_message_has_the_specified_bytes_and_survives_damage)
{
    static const char expected[] = "\x17\x08\x03\x12\x01k\x1a\x06\x0a\x01k\x12\x01v"
                                   "\x42\x01x\x42\x01y\x4a\x02pp";
    struct dht_message message = {
        DHT_GET_PROVIDERS,
        view_of_string("k"),
        view_of_string("v"),
        { view_of_string("x"), view_of_string("y") },
        { view_of_string("pp") },
        2,
        1,
    };
    struct buffer encoded = { 0 };
    dht_message_encode(&message, &encoded);
    cr_assert(view_equal(buffer_view(&encoded), view_of_string(expected)));
    buffer_fini(&encoded);

    struct random random = { 1 };
    for (unsigned i = 0; i < 3000; i++) {
        struct blob *bytes = damaged(view_of_string(expected + 1), &random);
        if (dht_message_decode(blob_view(bytes), &message))
            cr_assert(lies_within(message.key, bytes) && lies_within(message.value, bytes));
        blob_release(bytes);
    }
    cr_assert_not(dht_message_decode(view_of_string("\x10\x05"), &message), "a number for a key");
}

Test(routing_formats, an_mdns_answer_carries_our_addresses_and_survives_damage)
{
    const struct peer_id id = peer_id_of_key(view_of_string("a key long enough for any name"));
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    struct error error;
    cr_assert(multiaddr_parse(view_of_string("/ip4/192.168.1.2/tcp/1"), &addresses[0], &error));
    cr_assert(multiaddr_parse(view_of_string("/ip4/192.168.1.2/udp/1"), &addresses[1], &error));
    struct buffer query = { 0 }, answer = { 0 };
    struct mdns_packet packet;
    mdns_encode_query(&query);
    cr_assert(mdns_decode(buffer_view(&query), &packet) && packet.asks_for_peers);
    mdns_encode_answer(&id, addresses, 2, (struct in_addr){ 0 }, &answer);
    cr_assert(mdns_decode(buffer_view(&answer), &packet) && !packet.asks_for_peers);
    cr_assert(packet.peer_count == 1 && peer_id_equal(&packet.peers[0].id, &id));
    cr_assert_eq(contact_addresses(&packet.peers[0], addresses), 1);
    cr_assert_str_eq(multiaddr_format(&addresses[0]).text, "/ip4/192.168.1.2/tcp/1");

    struct random random = { 2 };
    for (unsigned i = 0; i < 3000; i++) {
        struct blob *bytes = damaged(buffer_view(&answer), &random);
        if (mdns_decode(blob_view(bytes), &packet))
            cr_assert(packet.peer_count <= 1 && bytes->length == answer.length);
        blob_release(bytes);
    }
    buffer_fini(&query);
    buffer_fini(&answer);
}

static void assert_refused(const struct buffer *bytes, const struct peer_id *name, int64_t now_s,
                           const char *why)
{
    struct ipns_record record;
    struct error error;
    cr_assert_not(ipns_record_verify(buffer_view(bytes), name, now_s, &record, &error));
    assert_contains(error.message, why);
}

Test(routing_formats, an_ipns_record_needs_its_names_signature_and_time_left)
{
    struct identity owner, other;
    identity_generate(&owner);
    identity_generate(&other);
    struct buffer bytes = { 0 };
    struct ipns_record record;
    struct error error;
    sign_name(&owner, "/ipfs/bafkqaaa", 1ULL << 40, "2030-01-01T02:00:00.123456789+02:00", &bytes);
    cr_assert(ipns_record_verify(buffer_view(&bytes), &owner.id, year_2030, &record, &error), "%s",
              error.message);
    cr_assert(view_equal(record.value, view_of_string("/ipfs/bafkqaaa")));
    cr_assert(record.sequence == 1ULL << 40 && record.expires_s == year_2030);
    assert_refused(&bytes, &owner.id, year_2030 + 1, "expired at 2030-01-01");
    assert_refused(&bytes, &other.id, 0, "signature");

    struct random random = { 3 };
    for (unsigned i = 0; i < 500; i++) {
        struct blob *copy = damaged(buffer_view(&bytes), &random);
        cr_assert_not(ipns_record_verify(blob_view(copy), &owner.id, 0, &record, &error));
        blob_release(copy);
    }

    buffer_append(&bytes, view_of_string("\x0a\x05/evil")); // an unsigned value
    assert_refused(&bytes, &owner.id, 0, "differs from its signed data");
    sign_name(&other, "/ipfs/bafkqaaa", 1, "2030-01-01T00:00:00Z", &bytes);
    buffer_append_byte(&bytes, 7 << 3 | 2); // the signer's own key
    buffer_append_prefixed(&bytes, view_of(other.public_key, sizeof other.public_key));
    assert_refused(&bytes, &owner.id, 0, "belongs to another name");
    sign_name(&owner, "/ipfs/bafkqaaa", 1, "tomorrow", &bytes);
    assert_refused(&bytes, &owner.id, 0, "malformed");
    buffer_fini(&bytes);
}

Test(routing_formats, an_ipns_record_has_at_most_10_kib)
{
    struct identity owner;
    identity_generate(&owner);
    for (size_t length = 10 * KIB; length <= 10 * KIB + 1; length++) {
        struct buffer bytes = { 0 };
        sign_name(&owner, "/ipfs/bafkqaaa", 1, "2030-01-01T00:00:00Z", &bytes);
        buffer_append_byte(&bytes, 15 << 3 | 2); // padding, in a field that we do not know
        buffer_append_varint(&bytes, length - bytes.length - 2);
        while (bytes.length < length)
            buffer_append_byte(&bytes, 0);
        struct ipns_record record;
        struct error error;
        cr_assert_eq(ipns_record_verify(buffer_view(&bytes), &owner.id, 0, &record, &error),
                     length == 10 * KIB);
        buffer_fini(&bytes);
    }
}
