// DHT messages, mDNS packets and IPNS records, whole and damaged.
#include "exchange/routing/common/routing.pb.h"
#include "exchange/routing/dht/dht_message.h"
#include "exchange/routing/mdns/mdns_packet.h"
#include "exchange/routing/names/ipns_record.h"
#include "tests/exchange/routing/signed_name.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/random.h"
#include "tests/support/shell.h"

#include <stdlib.h>

TestSuite(routing_formats, .timeout = 60);

enum { YEAR_2030 = 1893456000 };
static const struct timespec long_ago = { 0 };

// On the heap and of its exact size, so that the sanitizer sees any read beyond it.
static struct blob *damaged(struct view bytes, struct random *random)
{
    if (random_chance(random, 30))
        return blob_copy(view_of(bytes.data, random_below(random, bytes.length)));
    struct blob *copy = blob_copy(bytes);
    copy->data[random_below(random, bytes.length)] ^= (uint8_t)(1 + random_below(random, 255));
    return copy;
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
            cr_assert(lies_within(message.key, blob_view(bytes)) &&
                      lies_within(message.value, blob_view(bytes)));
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

static void assert_refused(const struct buffer *bytes, const struct peer_id *name,
                           struct timespec now, const char *why)
{
    struct ipns_record record;
    struct error error;
    cr_assert_not(ipns_record_verify(buffer_view(bytes), name, now, &record, &error));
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
    cr_assert(ipns_record_verify(buffer_view(&bytes), &owner.id,
                                 (struct timespec){ YEAR_2030, 123456788 }, &record, &error),
              "%s", error.message);
    cr_assert(view_equal(record.value, view_of_string("/ipfs/bafkqaaa")));
    cr_assert(record.sequence == 1ULL << 40);
    assert_refused(&bytes, &owner.id, (struct timespec){ YEAR_2030, 123456789 },
                   "expired at 2030-01-01");
    assert_refused(&bytes, &other.id, long_ago, "signature");

    struct random random = { 3 };
    for (unsigned i = 0; i < 500; i++) {
        struct blob *copy = damaged(buffer_view(&bytes), &random);
        cr_assert_not(ipns_record_verify(blob_view(copy), &owner.id, long_ago, &record, &error));
        blob_release(copy);
    }

    buffer_append(&bytes, view_of_string("\x0a\x05/evil")); // an unsigned value
    assert_refused(&bytes, &owner.id, long_ago, "differs from its signed data");
    sign_name(&other, "/ipfs/bafkqaaa", 1, "2030-01-01T00:00:00Z", &bytes);
    buffer_append_byte(&bytes, 7 << 3 | 2); // the signer's own key
    buffer_append_prefixed(&bytes, view_of(other.public_key, sizeof other.public_key));
    assert_refused(&bytes, &owner.id, long_ago, "belongs to another name");
    const char *no_times[] = { "tomorrow", "2030-01-01T00:00:00.Z", "2030-01-01T00:00:00.1.2Z",
                               "2030-01-01T00:00:001Z", "2030-01-01T00:00:00" };
    for (size_t i = 0; i < COUNT_OF(no_times); i++) {
        sign_name(&owner, "/ipfs/bafkqaaa", 1, no_times[i], &bytes);
        assert_refused(&bytes, &owner.id, long_ago, "malformed");
    }
    buffer_fini(&bytes);
}

Test(routing_formats, of_ipns_records_with_one_sequence_number_the_one_that_lasts_longer_is_newer)
{
    const char *expiries[] = { "2030-01-01T00:00:00Z",    "2030-01-01T00:00:00.000000001Z",
                               "2030-01-01T00:00:00.09Z", "2030-01-01T00:00:00.1000000009Z",
                               "2030-01-01T00:00:01Z",    "9999-12-31T23:59:59Z" };
    struct identity owner;
    identity_generate(&owner);
    struct buffer bytes = { 0 };
    struct ipns_record earlier = { 0 }, later;
    for (size_t i = 0; i < COUNT_OF(expiries); i++, earlier = later) {
        struct error error;
        sign_name(&owner, "/ipfs/bafkqaaa", 0, expiries[i], &bytes);
        cr_assert(ipns_record_verify(buffer_view(&bytes), &owner.id, long_ago, &later, &error));
        cr_assert(ipns_record_is_newer(&later, &earlier) && !ipns_record_is_newer(&earlier, &later),
                  "%s", expiries[i]);
    }
    buffer_fini(&bytes);
}

// The kinds of record that the specification's test vectors cover.
Test(routing_formats, an_ipns_records_version_1_fields_must_agree_but_prove_nothing)
{
    static const char value[] = "/ipfs/bafkqaaa", expiry[] = "2030-01-01T00:00:00Z";
    static const struct {
        const char *value; // in the version 1 field
        bool spoils_v1, spoils_v2, lacks_v2;
        const char *refusal;
    } cases[] = {
        { .value = value },
        { .value = value, .spoils_v1 = true },
        { .value = value, .spoils_v2 = true, .refusal = "bad signature" },
        { .value = value, .lacks_v2 = true, .refusal = "no version 2 signature" },
        { .value = "/ipns/a.example", .refusal = "differs from its signed data" },
    };
    struct identity owner;
    identity_generate(&owner);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer bytes = { 0 };
        if (!cases[i].lacks_v2)
            sign_name(&owner, value, 0, expiry, &bytes);
        if (cases[i].spoils_v2)
            bytes.data[2] ^= 1; // after the signature's tag and length
        uint8_t signature[ED25519_SIGNATURE_BYTES];
        char *message = memory_printf("%s%sEOL", cases[i].value, expiry);
        identity_sign(&owner, view_of_string(message), signature);
        free(message);
        signature[0] ^= cases[i].spoils_v1;
        append_field(&bytes, IpnsEntry_value_tag, view_of_string(cases[i].value));
        append_field(&bytes, IpnsEntry_signature_v1_tag, view_of(signature, sizeof signature));
        append_field(&bytes, IpnsEntry_validity_tag, view_of_string(expiry));
        struct ipns_record record;
        struct error error;
        if (cases[i].refusal != NULL)
            assert_refused(&bytes, &owner.id, long_ago, cases[i].refusal);
        else
            cr_assert(ipns_record_verify(buffer_view(&bytes), &owner.id, long_ago, &record, &error),
                      "%s", error.message);
        buffer_fini(&bytes);
    }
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
        cr_assert_eq(ipns_record_verify(buffer_view(&bytes), &owner.id, long_ago, &record, &error),
                     length == 10 * KIB);
        buffer_fini(&bytes);
    }
}
