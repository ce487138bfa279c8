// DHT messages, mDNS packets, IPNS records and autoconf.
#include "exchange/routing/common/routing.pb.h"
#include "exchange/routing/dht/dht_message.h"
#include "exchange/routing/mdns/mdns_packet.h"
#include "exchange/routing/names/ipns_record.h"
#include "exchange/routing/public_network.h"
#include "runtime/base/protobuf.h"
#include "tests/exchange/routing/signed_name.h"
#include "tests/fuzz/dht_samples.h"

#include <string.h>

// Every address that is kept can be dialled, and is within reach.
static void check_contact(const struct contact *contact)
{
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const size_t count = contact_addresses(contact, addresses);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(multiaddr_missing_transport(&addresses[i]) == NULL);
        REQUIRE(contact->reach == REACH_ANYWHERE || !address_is_local(&addresses[i]));
    }
    struct buffer encoded = { 0 };
    struct peer_record record;
    contact_encode(contact, &encoded);
    REQUIRE(peer_record_decode(buffer_view(&encoded), &record));
    REQUIRE(peer_id_equal(&record.id, &contact->id) && record.address_count == count);
    buffer_fini(&encoded);
}

static void check_peer_records(const struct view *records, size_t count, struct view message)
{
    for (size_t i = 0; i < count; i++) {
        struct peer_record record;
        REQUIRE(lies_within(records[i], message));
        if (!peer_record_decode(records[i], &record))
            continue;
        const struct contact contact = contact_of_record(&record, REACH_PUBLIC_ONLY);
        check_contact(&contact);
    }
}

static bool copy_dht(struct view input, struct buffer *out)
{
    struct dht_message message;
    if (!dht_message_decode(input, &message))
        return false;
    REQUIRE(lies_within(message.key, input) && lies_within(message.value, input));
    check_peer_records(message.closer, message.closer_count, input);
    check_peer_records(message.providers, message.provider_count, input);
    struct peer_id name;
    if (ipns_key_parse(message.key, &name)) {
        ipns_key_append(&name, out);
        REQUIRE(view_equal(buffer_view(out), message.key));
        out->length = 0;
    }
    append_dht_message(out, &message);
    return true;
}

static bool run_dht(struct view input)
{
    return is_stable(input, copy_dht);
}

static void seed_dht(struct seeds *seeds)
{
    struct buffer key = { 0 }, peer = { 0 };
    struct contact contact = { .id = example_identity(0)->id, .reach = REACH_ANYWHERE };
    const struct multiaddr addresses[] = { example_address("/ip4/10.0.0.1/tcp/4001"),
                                           example_address("/ip6/2001:db8::1/tcp/4001"),
                                           example_address("/dns/a.example/tcp/4001") };
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        contact_add_address(&contact, &addresses[i]);
    contact_encode(&contact, &peer);
    ipns_key_append(&contact.id, &key);
    const struct dht_message message = { DHT_GET_VALUE,
                                         buffer_view(&key),
                                         LITERAL("value"),
                                         { buffer_view(&peer) },
                                         { buffer_view(&peer) },
                                         1,
                                         1 };
    append_dht_message(&seeds->draft, &message);
    seeds_add_draft(seeds);
    buffer_fini(&peer);
    buffer_fini(&key);
}

const struct fuzz_target dht_target = { "dht", run_dht, seed_dht };

static bool run_mdns(struct view input)
{
    struct mdns_packet packet;
    if (!mdns_decode(input, &packet))
        return false;
    // If an answer counted as a question, two nodes would answer each other for ever.
    REQUIRE(!packet.asks_for_peers || packet.peer_count == 0);
    REQUIRE(packet.peer_count <= MDNS_MAX_PACKET_PEERS);
    for (size_t i = 0; i < packet.peer_count; i++) {
        check_contact(&packet.peers[i]);
        for (size_t k = 0; k < i; k++)
            REQUIRE(!peer_id_equal(&packet.peers[i].id, &packet.peers[k].id));
    }
    return packet.asks_for_peers || packet.peer_count > 0;
}

static void seed_mdns(struct seeds *seeds)
{
    const struct multiaddr addresses[] = { example_address("/ip4/10.0.0.1/tcp/4001"),
                                           example_address("/ip6/fd00::1/tcp/4001") };
    mdns_encode_query(&seeds->draft);
    seeds_add_draft(seeds);
    mdns_encode_answer(&example_identity(0)->id, addresses, COUNT_OF(addresses),
                       (struct in_addr){ 0 }, &seeds->draft);
    seeds_add_draft(seeds);
}

const struct fuzz_target mdns_target = { "mdns", run_mdns, seed_mdns };

static bool run_autoconf(struct view input)
{
    struct autoconf autoconf = autoconf_parse(input);
    size_t count = 0;
    for (const struct router *router = autoconf.routers; router->url != NULL; router++, count++)
        REQUIRE(strncmp(router->url, "https:", 6) == 0 && router->reach == REACH_PUBLIC_ONLY &&
                router->questions != 0);
    REQUIRE(count == autoconf.urls.count && autoconf.bootstrap.count <= AUTOCONF_MAX_PEERS);
    const bool is_complete = count > 0 && autoconf.bootstrap.count > 0;
    autoconf_fini(&autoconf);
    return is_complete;
}

static void seed_autoconf(struct seeds *seeds)
{
    buffer_printf(
        &seeds->draft,
        "{\"SystemRegistry\":{\"AminoDHT\":{\"NativeConfig\":{\"Bootstrap\":[\"%s\"]}}},"
        "\"DelegatedEndpoints\":{\"https://a.example/\":{\"Read\":[\"/routing/v1/peers\"],"
        "\"Write\":[\"/routing/v1/ipns\"]},\"http://b.example\":{\"Read\":[\"/routing/v1/"
        "ipns\"]}}}",
        public_bootstrap_peers[0]);
    seeds_add_draft(seeds);
}

const struct fuzz_target autoconf_target = { "autoconf", run_autoconf, seed_autoconf };

static bool verify_name(struct view bytes, const struct identity *owner, struct view signed_data)
{
    const struct timespec now = { .tv_sec = 1700000000 };
    struct ipns_record record;
    struct error error;
    if (!ipns_record_verify(bytes, &owner->id, now, &record, &error)) {
        REQUIRE(error.status == STATUS_INVALID);
        return false;
    }
    REQUIRE(record.value.length > 0 && lies_within(record.value, bytes));
    REQUIRE(record.expiry.tv_sec >= now.tv_sec && record.expiry.tv_nsec < 1000000000);
    REQUIRE(!ipns_record_is_newer(&record, &record));
    REQUIRE(memmem(signed_data.data, signed_data.length, record.value.data, record.value.length));
    return true;
}

// The data, which its owner signs here so that the parser gets to see it, then further fields.
static bool run_ipns(struct view input)
{
    struct parts parts = parts_of(input);
    const struct view data = parts_at(&parts, 0);
    struct buffer message = { 0 }, record = { 0 };
    buffer_append(&message, LITERAL("ipns-signature:"));
    buffer_append(&message, data);
    uint8_t signature[ED25519_SIGNATURE_BYTES];
    identity_sign(example_identity(0), buffer_view(&message), signature);
    append_field(&record, IpnsEntry_signature_v2_tag, view_of(signature, sizeof signature));
    append_field(&record, IpnsEntry_data_tag, data);
    buffer_append(&record, parts_at(&parts, 1));

    const bool valid = verify_name(buffer_view(&record), example_identity(0), data);
    REQUIRE(!valid || !verify_name(buffer_view(&record), example_identity(1), data));
    buffer_fini(&record);
    buffer_fini(&message);
    parts_fini(&parts);
    return valid;
}

static void seed_ipns(struct seeds *seeds)
{
    static const char value[] = "/ipfs/bafkqaaa", expiry[] = "2100-01-01T00:00:00.5Z";
    const struct identity *owner = example_identity(0);
    struct buffer record = { 0 };
    struct view data = { 0 };
    sign_name(owner, value, 0, expiry, &record);
    REQUIRE(protobuf_decode(buffer_view(&record), IpnsEntry_fields,
                            &(IpnsEntry){ .data = protobuf_into(&data) }));
    seeds->add(seeds, data);
    buffer_append(&seeds->draft, data);
    buffer_append(&seeds->draft, LITERAL(PART_SEPARATOR));
    append_field(&seeds->draft, IpnsEntry_value_tag, LITERAL(value));
    append_field(&seeds->draft, IpnsEntry_validity_tag, LITERAL(expiry));
    append_field(&seeds->draft, IpnsEntry_public_key_tag,
                 view_of(owner->public_key, sizeof owner->public_key));
    seeds_add_draft(seeds);
    buffer_fini(&record);
}

const struct fuzz_target ipns_target = { "ipns", run_ipns, seed_ipns };
