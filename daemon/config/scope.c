#include "daemon/config/scope.h"

#include "runtime/base/json_fields.h"

#include <sys/param.h>

#define MAX_TIMEOUT_MS ((uint64_t)1 << 40)

void scope_of_config(const struct config *config, struct fetch_scope *scope)
{
    const bool names_sources =
        MAX(config_origin(config, "peer"), config_origin(config, "gateway")) > ORIGIN_FILE;
    struct fetch_scope borrowed = {
        .offline = config->offline,
        .exclusive = names_sources && !config->discover,
        .swarm = config->swarm                                      ? SWARM_ALWAYS
                 : config_origin(config, "swarm") == ORIGIN_DEFAULT ? SWARM_IF_PUBLIC
                                                                    : SWARM_NEVER,
        .timeout_ms = config->timeout_ms,
        .peers = config->peers,
        .gateways = config->gateways,
        .routing = { .public_network = config->network == NETWORK_PUBLIC,
                     .bootstrap = config->bootstrap,
                     .routers = config->routers },
    };
    // --peer alone also rules out whomever the file names, and so does --gateway.
    const struct {
        const char *setting;
        struct string_list *list;
    } lists[] = { { "peer", &borrowed.peers },
                  { "gateway", &borrowed.gateways },
                  { "bootstrap", &borrowed.routing.bootstrap },
                  { "router", &borrowed.routing.routers } };
    for (size_t i = 0; borrowed.exclusive && i < COUNT_OF(lists); i++) {
        if (config_origin(config, lists[i].setting) == ORIGIN_FILE)
            lists[i].list->count = 0;
    }
    fetch_scope_copy(scope, &borrowed);
    proxies_of_environment(&scope->routing.proxies);
}

json_t *scope_to_json(const struct fetch_scope *scope)
{
    json_t *json =
        json_pack("{sb sb sb sI so so so so so}", "offline", scope->offline, "exclusive",
                  scope->exclusive, "public", scope->routing.public_network, "timeout_ms",
                  (json_int_t)scope->timeout_ms, "peer", string_list_to_json(&scope->peers),
                  "gateway", string_list_to_json(&scope->gateways), "bootstrap",
                  string_list_to_json(&scope->routing.bootstrap), "router",
                  string_list_to_json(&scope->routing.routers), "proxies",
                  proxies_to_json(&scope->routing.proxies));
    if (scope->swarm != SWARM_IF_PUBLIC)
        json_object_set_new(json, "swarm", json_boolean(scope->swarm == SWARM_ALWAYS));
    if (scope->is_by_name)
        json_object_set_new(json, "by_name", json_true());
    return json;
}

static bool read_list(const json_t *json, const char *name, struct string_list *list,
                      struct error *error)
{
    const json_t *array = json_object_get(json, name);
    if (json_array_size(array) > MAX_LIST_VALUES)
        return FAIL(error, STATUS_USAGE, "%s is given more than %d times", name, MAX_LIST_VALUES);
    string_list_add_json(list, array);
    for (size_t i = 0; i < list->count; i++) {
        if (!setting_find(name)->check(list->items[i], error))
            return FAIL_WITHIN(error, "%s", name);
    }
    return true;
}

bool scope_of_json(const json_t *json, struct fetch_scope *scope, struct error *error)
{
    *scope = (struct fetch_scope){
        .offline = field_is_true(json, "offline"),
        .exclusive = field_is_true(json, "exclusive"),
        .is_by_name = field_is_true(json, "by_name"),
        .swarm = json_object_get(json, "swarm") == NULL ? SWARM_IF_PUBLIC
                 : field_is_true(json, "swarm")         ? SWARM_ALWAYS
                                                        : SWARM_NEVER,
        .timeout_ms = MIN(field_number(json, "timeout_ms"), MAX_TIMEOUT_MS),
        .routing.public_network = field_is_true(json, "public"),
    };
    proxies_of_json(json_object_get(json, "proxies"), &scope->routing.proxies);
    return read_list(json, "peer", &scope->peers, error) &&
           read_list(json, "gateway", &scope->gateways, error) &&
           read_list(json, "bootstrap", &scope->routing.bootstrap, error) &&
           read_list(json, "router", &scope->routing.routers, error);
}
