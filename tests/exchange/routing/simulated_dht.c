#include "tests/exchange/routing/simulated_dht.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    CALL_TIMEOUT_MS = 10000,
    TABLE_DEPTH = 28,
    CONNECTING_ROUND_TRIPS = 4, // TCP, multistream, TLS and the stream's protocol
    SEED_DNS_MS = 3 * 30,       // two levels of /dnsaddr, and an address
};

static const uint8_t key_marker[8] = "the key:";

struct simulated_call {
    struct simulation *simulation;
    struct simulated_node *node;
    struct blob *messages;
    bool expects_reply;
    struct timer timer;
    dht_call_callback *done;
    void *context;
};

struct simulated_key simulated_key(uint32_t index)
{
    struct simulated_key key;
    memcpy(key.bytes, key_marker, sizeof key_marker);
    memcpy(key.bytes + sizeof key_marker, &index, sizeof index);
    return key;
}

// NULL unless a simulated key is somewhere in those bytes.
static struct holders *holders_of(const struct simulation *simulation, struct view bytes)
{
    const uint8_t *marker = memmem(bytes.data, bytes.length, key_marker, sizeof key_marker);
    uint32_t index = UINT32_MAX;
    if (marker != NULL)
        memcpy(&index, marker + sizeof key_marker, sizeof index);
    return index < simulation->options.keys ? &simulation->holders[index] : NULL;
}

static bool holds(const struct holders *holders, size_t node)
{
    for (size_t i = 0; holders != NULL && i < holders->count; i++) {
        if (holders->nodes[i] == node)
            return true;
    }
    return false;
}

static uint64_t leading_bits(const struct dht_point *point)
{
    uint64_t bits = 0;
    memcpy(&bits, point->bytes, sizeof bits);
    return __builtin_bswap64(bits);
}

static size_t first_from(const struct simulation *simulation, uint64_t bits)
{
    size_t low = 0, high = simulation->options.nodes;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (leading_bits(&simulation->nodes[middle].point) < bits)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Each bucket is an even sample of its part of the key space, at an offset of the node's own.
static void search_table(const struct simulation *simulation, const struct simulated_node *node,
                         struct closest *closest)
{
    const uint64_t own = leading_bits(&node->point);
    for (unsigned depth = TABLE_DEPTH; depth-- > 0;) {
        const uint64_t bit = 1ULL << (63 - depth);
        const uint64_t start = (own ^ bit) & ~(bit - 1);
        const size_t first = first_from(simulation, start);
        const size_t count = first_from(simulation, start | (bit - 1)) - first;
        const size_t taken = MIN(count, DHT_BUCKET_SIZE);
        for (size_t i = 0; i < taken; i++) {
            const struct simulated_node *known =
                &simulation->nodes[first + (own % count + i * count / taken) % count];
            closest_offer(closest, &known->point, known);
        }
    }
}

static void answer(struct simulation *simulation, const struct simulated_node *node,
                   struct view request, struct buffer *out)
{
    struct dht_message message;
    struct view body;
    cr_assert(view_take_prefixed(&request, &body) && dht_message_decode(body, &message));
    struct closest closest = { .target = dht_point_of(message.key), .capacity = DHT_BUCKET_SIZE };
    search_table(simulation, node, &closest);
    for (; message.closer_count < closest.count; message.closer_count++) {
        const struct simulated_node *known = closest.items[message.closer_count].item;
        message.closer[message.closer_count] = buffer_view(&known->record);
    }
    if (message.type == DHT_GET_PROVIDERS &&
        holds(holders_of(simulation, message.key), (size_t)(node - simulation->nodes)))
        message.providers[message.provider_count++] = buffer_view(&simulation->provider);
    dht_message_encode(&message, out);
    simulation->queries++;
}

static void store(struct simulation *simulation, size_t node, struct view messages)
{
    simulation->deliveries++;
    bool is_first = true; // decoding each of millions would take most of the test's time
    for (struct view body; view_take_prefixed(&messages, &body); is_first = false) {
        struct dht_message message;
        if (is_first) {
            cr_assert(dht_message_decode(body, &message) && message.type == DHT_ADD_PROVIDER &&
                      message.provider_count == 1);
            simulation->provider.length = 0;
            buffer_append(&simulation->provider, message.providers[0]);
        }
        struct holders *holders = holders_of(simulation, body);
        if (holders != NULL && holders->count < DHT_BUCKET_SIZE)
            holders->nodes[holders->count++] = (uint16_t)node;
        simulation->records_received++;
    }
}

static void cancel(struct dht_call *opaque)
{
    struct simulated_call *call = (struct simulated_call *)opaque;
    call->simulation->open_calls--;
    timer_stop(&call->timer);
    blob_release(call->messages);
    free(call);
}

static void complete(struct timer *timer)
{
    static const struct error dead = { STATUS_NOT_FOUND, "the node is dead" };
    struct simulated_call *call = CONTAINER_OF(timer, struct simulated_call, timer);
    struct simulation *simulation = call->simulation;
    struct dht_response response = { .is_local = simulation->options.is_local };
    struct buffer reply = { 0 };
    call->node->is_connected = call->node->health == NODE_ALIVE;
    if (call->node->health != NODE_ALIVE) {
        response.error = &dead;
    } else if (call->expects_reply) {
        answer(simulation, call->node, blob_view(call->messages), &reply);
        struct view prefixed = buffer_view(&reply);
        cr_assert(view_take_prefixed(&prefixed, &response.message));
    } else {
        store(simulation, (size_t)(call->node - simulation->nodes), blob_view(call->messages));
    }
    dht_call_callback *done = call->done;
    void *context = call->context;
    cancel((struct dht_call *)call);
    done(context, &response);
    buffer_fini(&reply);
}

static struct dht_call *start_call(struct dht_transport *transport, const struct contact *peer,
                                   struct blob *messages, bool expects_reply,
                                   dht_call_callback *done, void *context)
{
    struct simulation *simulation = CONTAINER_OF(transport, struct simulation, transport);
    const struct dht_point point = dht_point_of(peer_id_bytes(&peer->id));
    struct simulated_node *node = &simulation->nodes[first_from(simulation, leading_bits(&point))];
    struct simulated_call *call = NEW(struct simulated_call);
    *call = (struct simulated_call){ simulation,    node,         blob_retain(messages),
                                     expects_reply, .done = done, .context = context };
    simulation->calls++;
    simulation->open_calls++;
    simulation->most_open_calls = MAX(simulation->most_open_calls, simulation->open_calls);
    timer_init(&call->timer, simulation->runtime, complete);
    uint64_t duration_ms = node->round_trip_ms;
    if (node->health == NODE_ALIVE && !node->is_connected)
        duration_ms += CONNECTING_ROUND_TRIPS * node->round_trip_ms +
                       (node == simulation->seed ? SEED_DNS_MS : 0);
    timer_start(&call->timer, node->health == NODE_SILENT ? CALL_TIMEOUT_MS : duration_ms);
    return (struct dht_call *)call;
}

static struct peer_id random_id(struct random *random)
{
    struct peer_id id = { 2 + SHA2_256_BYTES, { HASH_SHA2_256, SHA2_256_BYTES } };
    random_fill(random, id.bytes + 2, SHA2_256_BYTES);
    return id;
}

static int compare_nodes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct dht_point));
}

static struct multiaddr address_of_node(const char *shared, size_t index)
{
    char *own = memory_printf("/ip4/%zu.%zu.0.1/tcp/4001", 11 + index / 256, index % 256);
    struct multiaddr address;
    struct error error;
    cr_assert(multiaddr_parse(view_of_string(shared != NULL ? shared : own), &address, &error));
    free(own);
    return address;
}

struct simulation *simulation_new(struct runtime *runtime, struct simulation_options options)
{
    struct simulation *simulation = NEW(struct simulation);
    *simulation = (struct simulation){
        .transport = { start_call, cancel },
        .options = options,
        .runtime = runtime,
        .random = { options.seed },
        .nodes = memory_zeroed(options.nodes, sizeof(struct simulated_node)),
        .holders = memory_zeroed(options.keys + 1, sizeof(struct holders)),
    };
    struct random *random = &simulation->random;
    for (size_t i = 0; i < options.nodes; i++) {
        struct simulated_node *node = &simulation->nodes[i];
        const struct multiaddr address = address_of_node(options.address, i);
        node->id = random_id(random);
        node->point = dht_point_of(peer_id_bytes(&node->id));
        node->round_trip_ms = 50 + random_below(random, 300);
        const enum node_health death = random_chance(random, 50) ? NODE_REFUSES : NODE_SILENT;
        node->health = random_chance(random, options.dead_percent) ? death : NODE_ALIVE;
        peer_record_encode(&(struct peer_record){ node->id, { multiaddr_bytes(&address) }, 1 },
                           &node->record);
    }
    qsort(simulation->nodes, options.nodes, sizeof *simulation->nodes, compare_nodes);
    return simulation;
}

void simulation_free(struct simulation *simulation)
{
    cr_assert_eq(simulation->open_calls, 0);
    for (size_t i = 0; i < simulation->options.nodes; i++)
        buffer_fini(&simulation->nodes[i].record);
    buffer_fini(&simulation->provider);
    free(simulation->nodes);
    free(simulation->holders);
    free(simulation);
}

void simulation_join(struct simulation *simulation, struct dht *dht, enum dht_kind kind,
                     enum reach reach)
{
    const struct peer_id id = random_id(&simulation->random);
    dht_init(dht, simulation->runtime, &simulation->transport, kind, &id);
    const struct simulated_node *node = NULL;
    do {
        node = &simulation->nodes[random_below(&simulation->random, simulation->options.nodes)];
    } while (node->health != NODE_ALIVE);
    simulation->seed = node;
    for (size_t i = 0; i < simulation->options.nodes; i++)
        simulation->nodes[i].is_connected = false;
    struct peer_record record;
    cr_assert(peer_record_decode(buffer_view(&node->record), &record));
    struct contact seed = contact_of_record(&record, REACH_ANYWHERE);
    seed.reach = reach;
    dht_add_seed(dht, &seed);
}
