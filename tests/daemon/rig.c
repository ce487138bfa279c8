#include "tests/daemon/rig.h"

#include "daemon/config/scope.h"
#include "daemon/core/jobs.h"

#include <stdlib.h>

struct node rig_node;
struct config rig_config;

void node_rig_enter(void)
{
    hosts_enter_on_stopped_clock();
    setenv("no_proxy", "*", true);
    config_init(&rig_config);
    rig_config.network = NETWORK_PRIVATE;
    struct node *node = &rig_node;
    *node = (struct node){ &rig_config, .is_daemon = true, .runtime = test_runtime };
    scope_of_config(&rig_config, &node->scope);

    struct error error;
    run_ok("mkdir store");
    node->store =
        store_open(test_runtime, "store", &(struct store_options){ .cache_bytes = GIB }, &error);
    cr_assert_not_null(node->store, "%s", error.message);
    node->jobs = jobs_open(node);
    static struct identity identity;
    identity_generate(&identity);
    const struct exchange_options options = { .store = node->store,
                                              .identity = &identity,
                                              .security = SECURITY_NOISE,
                                              .provide = PROVIDE_OFF,
                                              .daemon_scope = &node->scope };
    node->exchange = exchange_new(test_runtime, &options, &error);
    cr_assert_not_null(node->exchange, "%s", error.message);
}

void node_rig_leave(void)
{
    jobs_close(rig_node.jobs);
    exchange_close(rig_node.exchange);
    store_close(rig_node.store);
    hosts_leave();
    fetch_scope_fini(&rig_node.scope);
    config_fini(&rig_config);
}

void node_rig_settle(void)
{
    do
        hosts_turn();
    while (test_runtime->ready.count > 0);
}
