#include "tests/daemon/fixture.h"

#include "daemon/config/scope.h"
#include "daemon/core/jobs.h"

#include <stdlib.h>

struct core rig_core;
struct config rig_config;

void node_rig_enter(void)
{
    hosts_enter_on_stopped_clock();
    setenv("no_proxy", "*", true);
    config_init(&rig_config);
    rig_config.network = NETWORK_PRIVATE;
    struct core *core = &rig_core;
    *core = (struct core){ &rig_config, .is_daemon = true, .runtime = test_runtime };
    scope_of_config(&rig_config, &core->scope);

    struct error error;
    run_ok("mkdir store");
    core->store = store_open(test_runtime, &(struct store_paths){ "store", "store", false },
                             &(struct store_options){ .cache_bytes = GIB }, &error);
    cr_assert_not_null(core->store, "%s", error.message);
    core->jobs = jobs_open(core);
    static struct identity identity;
    identity_generate(&identity);
    const struct exchange_options options = { .store = core->store,
                                              .identity = &identity,
                                              .security = SECURITY_NOISE,
                                              .provide = PROVIDE_OFF,
                                              .daemon_scope = &core->scope };
    core->exchange = exchange_new(test_runtime, &options, &error);
    cr_assert_not_null(core->exchange, "%s", error.message);
}

void node_rig_leave(void)
{
    jobs_close(rig_core.jobs);
    exchange_close(rig_core.exchange);
    store_close(rig_core.store);
    hosts_leave();
    fetch_scope_fini(&rig_core.scope);
    config_fini(&rig_config);
}

void node_rig_run_tasks(void)
{
    do
        hosts_turn();
    while (test_runtime->ready.count > 0);
}
