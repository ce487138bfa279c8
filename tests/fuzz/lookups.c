// A lookup, or a search for providers or a name, in DHTs whose every answer the input dictates. The
// transport is ours, so no address that they learn is dialled.
#include "exchange/routing/common/routing.pb.h"
#include "exchange/routing/dht/dht_lookup.h"
#include "exchange/routing/names/ipns_record.h"
#include "exchange/routing/routing_state.h"
#include "tests/fuzz/dht_samples.h"
#include "tests/support/virtual_runtime.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum goal { FIND_PEERS, FIND_PROVIDERS, RESOLVE_NAME, FIND_RECORD, GOALS };
enum { BOTH_DHTS = 4, REPEATS_ANSWERS = 8, TABLE_IS_FULL = 16 };

// The first byte of an answer. The second is its delay, and the rest its message.
enum answer_flag {
    FAILS = 1,
    IS_LOCAL = 2,
    INVENTS_PEERS = 4,
    INVENTS_PROVIDERS = 8,
    SIGNS_NAME = 16, // the rest is a sequence number and a value
};

enum {
    MAX_CALLS_AT_ONCE = 48, // these two of one lookup
    MAX_CALLS = 1000,
    MAX_ANSWERS = 1200, // later calls fail
    MAX_NAME_ANSWERS = 100,
    DELAY_UNIT_MS = 39, // the longest is then a call's timeout
    TIMEOUT_MS = 30000,
};

// One lookup's calls, known by their shared message.
struct round {
    struct link link;
    struct blob *request;
    struct buffer asked; // peer ids
    size_t open_calls;
};

struct network {
    struct dht_transport transport;
    struct runtime *runtime;
    uint8_t flags;
    struct parts answers;
    struct list rounds;
    size_t calls, open_calls, answered;
    uint32_t invented;
    bool trusts_local_peer;
    uint64_t newest_sequence;

    struct dht_lookup *lookup;
    struct routing_search *search;
    struct buffer providers; // peer ids
    bool has_ended, has_succeeded;
};

struct pending_call {
    struct timer timer;
    struct network *network;
    struct round *round;
    struct view answer;
    uint8_t flags;
    bool may_be_local;
    dht_call_callback *done;
    void *context;
};

// False if it was there already.
static bool add_id(struct buffer *ids, const struct peer_id *id)
{
    struct view rest = buffer_view(ids);
    for (struct view known; view_take_prefixed(&rest, &known);)
        if (view_equal(known, peer_id_bytes(id)))
            return false;
    buffer_append_prefixed(ids, peer_id_bytes(id));
    return true;
}

// Only a local peer can lead to local addresses.
static void check_addresses(const struct network *network, const struct multiaddr *addresses,
                            size_t count, enum reach reach)
{
    for (size_t i = 0; i < count; i++) {
        struct sockaddr_storage socket;
        REQUIRE(multiaddr_missing_transport(&addresses[i]) == NULL);
        if (multiaddr_to_socket(&addresses[i], &socket) && address_is_local(&addresses[i]))
            REQUIRE(network->trusts_local_peer && reach == REACH_ANYWHERE);
    }
}

// Joining protobuf messages merges them.
static void append_invented(struct network *network, bool as_providers, struct buffer *out)
{
    for (size_t i = 0; i < DHT_BUCKET_SIZE; i++) {
        const struct contact contact = invented_contact(network->invented++);
        struct buffer record = { 0 };
        contact_encode(&contact, &record);
        append_field(out,
                     as_providers ? KadMessage_provider_peers_tag : KadMessage_closer_peers_tag,
                     buffer_view(&record));
        buffer_fini(&record);
    }
}

static void compose(struct pending_call *call, struct buffer *out)
{
    struct network *network = call->network;
    if (call->flags & SIGNS_NAME) {
        const uint8_t sequence = take_byte(&call->answer);
        append_name_message(out, DHT_GET_VALUE, sequence, call->answer);
        if (take_byte(&call->answer) != '\0')
            network->newest_sequence = MAX(network->newest_sequence, sequence);
    } else {
        buffer_append(out, call->answer);
    }
    if (call->flags & INVENTS_PEERS)
        append_invented(network, false, out);
    if (call->flags & INVENTS_PROVIDERS)
        append_invented(network, true, out);
    network->trusts_local_peer |= (call->flags & IS_LOCAL) && call->may_be_local;
    network->answered++;
}

static void end_call(struct dht_call *opaque)
{
    struct pending_call *call = (struct pending_call *)opaque;
    call->round->open_calls--;
    call->network->open_calls--;
    timer_stop(&call->timer);
    free(call);
}

static void answer(struct timer *timer)
{
    static const struct error failure = { STATUS_NOT_FOUND, "it did not answer" };
    struct pending_call *call = CONTAINER_OF(timer, struct pending_call, timer);
    const struct pending_call ended = *call;
    struct buffer composed = { 0 };
    if (!(ended.flags & FAILS))
        compose(call, &composed);
    struct blob *message = blob_copy(buffer_view(&composed));
    buffer_fini(&composed);
    end_call((struct dht_call *)call);
    ended.done(ended.context, &(struct dht_response){ ended.flags & FAILS ? &failure : NULL,
                                                      blob_view(message), ended.flags & IS_LOCAL });
    blob_release(message);
}

static struct round *round_of(struct network *network, struct blob *request)
{
    LIST_EACH (struct round, round, &network->rounds, link)
        if (round->request == request)
            return round;
    struct round *round = NEW(struct round);
    round->request = blob_retain(request);
    list_prepend(&network->rounds, &round->link);
    return round;
}

static struct view next_answer(struct network *network)
{
    const bool verifies = network->flags % GOALS >= RESOLVE_NAME;
    const size_t count = network->answers.count - 1, number = network->calls++;
    const size_t most = verifies ? MAX_NAME_ANSWERS : MAX_ANSWERS;
    if (count == 0 || number >= (network->flags & REPEATS_ANSWERS ? most : count))
        return LITERAL("\x01");
    return parts_at(&network->answers, 1 + number % count);
}

static struct dht_call *start_call(struct dht_transport *transport, const struct contact *peer,
                                   struct blob *messages, bool expects_reply,
                                   dht_call_callback *done, void *context)
{
    struct network *network = CONTAINER_OF(transport, struct network, transport);
    struct round *round = round_of(network, messages);
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    REQUIRE(expects_reply && !network->has_ended && peer->length > 0);
    REQUIRE(!peer_id_equal(&peer->id, &example_identity(0)->id) &&
            add_id(&round->asked, &peer->id));
    REQUIRE(++round->open_calls <= MAX_CALLS_AT_ONCE);
    check_addresses(network, addresses, contact_addresses(peer, addresses), peer->reach);
    network->open_calls++;

    struct pending_call *call = NEW(struct pending_call);
    *call = (struct pending_call){ .network = network,
                                   .round = round,
                                   .answer = next_answer(network),
                                   .may_be_local = peer->reach == REACH_ANYWHERE,
                                   .done = done,
                                   .context = context };
    call->flags = take_byte(&call->answer);
    timer_init(&call->timer, network->runtime, answer);
    timer_start(&call->timer, (uint64_t)DELAY_UNIT_MS * take_byte(&call->answer));
    return (struct dht_call *)call;
}

static void note_end(struct network *network, bool has_succeeded)
{
    REQUIRE(!network->has_ended && network->open_calls == 0);
    network->has_ended = true;
    network->has_succeeded = has_succeeded;
}

static void on_lookup_ended(void *context, const struct dht_lookup_result *result)
{
    struct network *network = context;
    const struct dht_point target = dht_point_of(LITERAL("key"));
    REQUIRE(network->calls <= MAX_CALLS && result->count <= network->answered);
    REQUIRE(result->count > 0 || result->error != NULL);
    for (size_t i = 1; i < result->count; i++)
        REQUIRE(dht_is_closer(&target, &result->peers[i - 1].point, &result->peers[i].point));
    note_end(network, result->count > 0);
}

static void on_provider(void *context, const struct provider *provider)
{
    struct network *network = context;
    REQUIRE(!network->has_ended && !peer_id_equal(&provider->id, &example_identity(0)->id));
    REQUIRE((provider->address_count > 0 || provider->gateway_url != NULL) != provider->is_guess);
    if (provider->is_guess)
        return;
    REQUIRE(add_id(&network->providers, &provider->id) != provider->is_repeat);
    REQUIRE(network->trusts_local_peer || provider->reach == REACH_PUBLIC_ONLY);
    check_addresses(network, provider->addresses, provider->address_count, provider->reach);
}

static void on_providers_ended(void *context, const char *report, bool has_no_network)
{
    struct network *network = context;
    REQUIRE(report[0] != '\0' && (!has_no_network || network->providers.length == 0));
    note_end(network, network->providers.length > 0);
}

static void on_resolved(void *context, const char *path, uint64_t ttl_ms, const struct error *error)
{
    (void)ttl_ms;
    struct network *network = context;
    REQUIRE((path == NULL) != (error == NULL));
    if (path != NULL) {
        struct view rest = view_of_string(path);
        struct cid cid;
        struct error ignored;
        REQUIRE(view_equal(take_up_to(&rest, strlen("/ipfs/")), LITERAL("/ipfs/")));
        rest.length = strcspn((const char *)rest.data, "/");
        REQUIRE(cid_parse(rest, &cid, &ignored));
    }
    note_end(network, path != NULL);
}

static void on_record(void *context, struct view bytes, uint64_t ttl_ms, const struct error *error)
{
    (void)ttl_ms;
    struct network *network = context;
    struct ipns_record record = { 0 };
    struct error ignored;
    REQUIRE(error != NULL ? bytes.length == 0
                          : ipns_record_verify(bytes, &example_identity(NAME_OWNER)->id,
                                               calendar_now(), &record, &ignored));
    REQUIRE(record.sequence >= network->newest_sequence);
    note_end(network, error == NULL);
}

static void start(struct network *network, struct routing *routing)
{
    static const struct dht_lookup_events dht_lookup_events = { .ended = on_lookup_ended };
    static const struct provider_events provider_events = { on_provider, on_providers_ended };
    static const struct routing_scope scope = { 0 };
    const struct peer_id *name = &example_identity(NAME_OWNER)->id;
    const struct cid cid = example_cid(1, CODEC_RAW);
    const enum goal goal = network->flags % GOALS;
    if (goal == FIND_PEERS)
        network->lookup = dht_lookup_start(&routing->own.dhts[DHT_LAN], DHT_FIND_NODE,
                                           LITERAL("key"), &dht_lookup_events, network);
    else if (goal == FIND_PROVIDERS)
        network->search =
            routing_find_providers(routing, &scope, &cid, TIMEOUT_MS, &provider_events, network);
    else if (goal == RESOLVE_NAME)
        network->search = routing_resolve_name(routing, &scope, peer_id_format(name).text,
                                               TIMEOUT_MS, on_resolved, network);
    else
        network->search =
            routing_find_record(routing, &scope, name, TIMEOUT_MS, on_record, network);
}

static void join(struct network *network, struct routing *routing)
{
    for (enum dht_kind kind = DHT_PUBLIC; kind <= DHT_LAN; kind++) {
        struct dht *dht = &routing->own.dhts[kind];
        refresher_stop(&routing->refreshers[kind]);
        dht->transport = &network->transport;
        if (kind == DHT_PUBLIC && !(network->flags & BOTH_DHTS))
            continue;
        struct contact contact = invented_contact(network->invented++);
        dht_add_seed(dht, &contact);
        for (size_t i = 0; i < 3 * DHT_BUCKET_SIZE && (network->flags & TABLE_IS_FULL); i++) {
            contact = invented_contact(network->invented++);
            dht_add_peer(dht, &contact);
        }
    }
}

// A search ends by its deadline. A lookup has none, and ends by itself.
static void run_to_end(struct network *network, unsigned turns_or_zero)
{
    const uint64_t deadline_ms = runtime_now_ms(network->runtime) + TIMEOUT_MS;
    for (unsigned turn = 1; !network->has_ended && turn != turns_or_zero; turn++) {
        REQUIRE(virtual_runtime_step(network->runtime));
        REQUIRE(network->search == NULL || runtime_now_ms(network->runtime) <= deadline_ms);
    }
    if (network->has_ended)
        return;
    dht_lookup_cancel(network->lookup);
    if (network->search != NULL)
        routing_cancel(network->search);
    note_end(network, false);
}

// The first part has the goal with its flags, and the turn in which it is cancelled. Each other one
// answers a call.
static bool run_lookup(struct view input)
{
    struct network network = { .transport = { start_call, end_call },
                               .runtime = virtual_runtime_new(),
                               .answers = parts_of(input) };
    struct view settings = parts_at(&network.answers, 0);
    network.flags = take_byte(&settings);
    struct dns *dns = dns_new(network.runtime, NO_DNS_SERVER);
    struct host *host =
        host_new(network.runtime, &(struct host_options){ .identity = example_identity(0) });
    struct routing *routing = routing_new(
        network.runtime, &(struct routing_options){ .host = host,
                                                    .dns = dns,
                                                    .daemon_scope = &(struct routing_scope){ 0 },
                                                    .provide = PROVIDE_OFF });
    join(&network, routing);
    start(&network, routing);
    run_to_end(&network, take_byte(&settings));
    routing_close(routing);
    host_close(host);
    dns_close(dns);
    virtual_runtime_advance(network.runtime, 0);
    REQUIRE(!virtual_runtime_step(network.runtime));
    virtual_runtime_free(network.runtime);
    LIST_EACH (struct round, round, &network.rounds, link) {
        blob_release(round->request);
        buffer_fini(&round->asked);
        free(round);
    }
    buffer_fini(&network.providers);
    parts_fini(&network.answers);
    return network.has_succeeded;
}

static void seed_lookup(struct seeds *seeds)
{
    struct buffer *out = &seeds->draft, located = { 0 }, unlocated = { 0 };
    struct peer_record record = { .id = example_identity(2)->id };
    peer_record_encode(&record, &unlocated);
    const struct multiaddr addresses[] = { example_address("/ip4/10.0.0.1/tcp/4001"),
                                           example_address("/ip4/11.0.0.1/udp/4001/quic-v1"),
                                           example_address("/dns/a.example/tcp/443/https") };
    for (; record.address_count < COUNT_OF(addresses); record.address_count++)
        record.addresses[record.address_count] = multiaddr_bytes(&addresses[record.address_count]);
    peer_record_encode(&record, &located);

    for (enum goal goal = FIND_PEERS; goal < GOALS; goal++) {
        buffer_append_big_endian(out, 2, goal << 8);
        append_step(out, IS_LOCAL | INVENTS_PEERS, 1, LITERAL(""));
        append_dht_message(out, &(struct dht_message){ DHT_GET_PROVIDERS,
                                                       .providers = { buffer_view(&unlocated) },
                                                       .provider_count = 1 });
        append_step(out, FAILS, 100, LITERAL(""));
        append_step(out, SIGNS_NAME, 20, LITERAL("\x07/ipfs/bafkqaaa/path"));
        append_step(out, SIGNS_NAME, 30, LITERAL("\x06/ipns/a.example"));
        for (unsigned i = 0; i < DHT_BUCKET_SIZE && goal == FIND_PROVIDERS; i++) {
            append_step(out, IS_LOCAL, 2, LITERAL(""));
            append_dht_message(out, &(struct dht_message){ DHT_FIND_NODE,
                                                           .closer = { buffer_view(&located) },
                                                           .closer_count = 1 });
        }
        seeds_add_draft(seeds);
    }
    buffer_fini(&located);
    buffer_fini(&unlocated);
}

const struct fuzz_target lookup_target = { "lookup", run_lookup, seed_lookup };
