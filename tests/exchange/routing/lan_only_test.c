// On the public network, the LAN DHT stays among local peers. Two hosts in a namespace.
#include "exchange/routing/dht/dht_lookup.h"
#include "exchange/routing/dht/dht_server.h"
#include "exchange/routing/dht/host_transport.h"
#include "runtime/async/loop.h"
#include "tests/support/network_namespace.h"

#include <criterion/criterion.h>

TestSuite(dht_lan_only, .timeout = 60);

static struct runtime *runtime;

struct member {
    struct host *host;
    struct host_transport transport;
    struct dht dht;
};

static void member_init(struct member *member, bool local_only)
{
    struct identity identity;
    identity_generate(&identity);
    member->host = host_new(runtime, &(struct host_options){ .identity = &identity,
                                                             .security = SECURITY_NOISE,
                                                             .max_connections = 8 });
    host_transport_init(&member->transport, runtime, member->host, DHT_LAN, local_only);
    dht_init(&member->dht, runtime, &member->transport.transport, DHT_LAN, &identity.id);
}

static void member_fini(struct member *member)
{
    dht_fini(&member->dht);
    host_close(member->host);
}

static void on_ended(void *answered, const struct dht_lookup_result *result)
{
    *(bool *)answered = result->count > 0;
    runtime_stop(runtime);
}

static bool is_answered(const char *listen, bool asker_local_only, bool server_local_only)
{
    struct error error;
    runtime = loop_new(&error);
    struct member asker, serving;
    member_init(&asker, asker_local_only);
    member_init(&serving, false);
    struct multiaddr address;
    cr_assert(multiaddr_parse(view_of_string(listen), &address, &error) &&
              host_listen(serving.host, &address, &error));
    const struct routing_options options = { .host = serving.host, .provide = PROVIDE_OFF };
    struct dht_server *server = dht_server_new(&serving.dht, &options, server_local_only);

    struct contact seed = { .id = *host_id(serving.host), .reach = REACH_ANYWHERE };
    host_addresses(serving.host, &address, 1);
    contact_add_address(&seed, &address);
    dht_add_seed(&asker.dht, &seed);
    static const struct dht_lookup_events events = { .ended = on_ended };
    bool answered = false;
    dht_lookup_start(&asker.dht, DHT_GET_PROVIDERS, view_of_string("key"), &events, &answered);
    cr_assert(runtime_run(runtime, &error));

    dht_server_free(server);
    member_fini(&asker);
    member_fini(&serving);
    cr_assert(runtime_run(runtime, &error));
    loop_free(runtime);
    return answered;
}

Test(dht_lan_only, a_peer_at_a_public_address_is_neither_asked_nor_served)
{
    network_namespace_enter();
    network_namespace_add_address("11.0.0.1");
    cr_assert(is_answered("/ip4/127.0.0.1/tcp/0", true, true));
    cr_assert(is_answered("/ip4/11.0.0.1/tcp/0", false, false));
    cr_assert_not(is_answered("/ip4/11.0.0.1/tcp/0", true, false));
    cr_assert_not(is_answered("/ip4/11.0.0.1/tcp/0", false, true));
}
