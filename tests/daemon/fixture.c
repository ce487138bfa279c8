#include "tests/daemon/fixture.h"

#include "daemon/config/scope.h"
#include "daemon/core/jobs.h"

#include <stdlib.h>

struct core fixture_core;
struct config fixture_config;

void node_fixture_enter(void)
{
    hosts_enter_on_stopped_clock();
    setenv("no_proxy", "*", true);
    config_init(&fixture_config);
    fixture_config.network = NETWORK_PRIVATE;
    struct core *core = &fixture_core;
    *core = (struct core){ &fixture_config, .is_daemon = true, .runtime = test_runtime };
    scope_of_config(&fixture_config, &core->scope);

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

void node_fixture_leave(void)
{
    jobs_close(fixture_core.jobs);
    exchange_close(fixture_core.exchange);
    store_close(fixture_core.store);
    hosts_leave();
    fetch_scope_fini(&fixture_core.scope);
    config_fini(&fixture_config);
}

void node_fixture_run_tasks(void)
{
    do
        hosts_turn();
    while (test_runtime->ready.count > 0);
}
