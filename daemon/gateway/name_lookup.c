#include "daemon/gateway/name_lookup.h"

#include <stdlib.h>

void name_lookup_fini(struct name_lookup *lookup)
{
    if (lookup->search != NULL)
        routing_cancel(lookup->search);
    buffer_fini(&lookup->value);
    free(lookup->failure);
}

static uint64_t now_ms(const struct name_lookup *lookup)
{
    return runtime_now_ms(lookup->core->runtime);
}

static void on_value(void *context, struct view value, uint64_t ttl_ms, const struct error *error)
{
    struct name_lookup *lookup = context;
    lookup->search = NULL;
    lookup->ttl_ms = ttl_ms;
    if (error == NULL) {
        buffer_append(&lookup->value, value);
    } else {
        lookup->failure = error_copy(error);
        lookup->has_timed_out = now_ms(lookup) - lookup->started_ms >= lookup->scope->timeout_ms;
    }
    task_wake(lookup->task);
}

// The cache holds the time at which the TTL ends, and then the path.
static void on_path(void *context, const char *path, uint64_t ttl_ms, const struct error *error)
{
    struct name_lookup *lookup = context;
    on_value(lookup, view_of_string(path != NULL ? path : ""), ttl_ms, error);
    if (path == NULL)
        return;
    struct buffer cached = { 0 };
    buffer_append_varint(&cached, now_ms(lookup) + ttl_ms);
    buffer_append(&cached, view_of_string(path));
    ttl_cache_add(lookup->cache, view_of_string(lookup->name), buffer_view(&cached),
                  now_ms(lookup));
    buffer_fini(&cached);
}

static void take_cached_path(struct name_lookup *lookup)
{
    struct view cached;
    uint64_t end_ms = 0;
    const uint64_t now = now_ms(lookup);
    if (ttl_cache_find(lookup->cache, view_of_string(lookup->name), now, &cached) &&
        view_take_varint(&cached, &end_ms) && now < end_ms) {
        buffer_append(&lookup->value, cached);
        lookup->ttl_ms = end_ms - now;
    }
}

static enum walk_step step_of(const struct name_lookup *lookup, struct error *error)
{
    if (lookup->search != NULL)
        return WALK_WAITING;
    if (lookup->value.length > 0)
        return WALK_DONE;
    if (lookup->failure != NULL)
        *error = *lookup->failure;
    else
        error_set(error, STATUS_NOT_FOUND, "resolving a name takes the network");
    return WALK_FAILED;
}

static bool has_begun(const struct name_lookup *lookup)
{
    return lookup->search != NULL || lookup->value.length > 0 || lookup->failure != NULL;
}

enum walk_step name_lookup_path(struct name_lookup *lookup, const char *name, bool may_search,
                                struct error *error)
{
    lookup->name = name;
    if (!has_begun(lookup))
        take_cached_path(lookup);
    if (!has_begun(lookup) && may_search) {
        lookup->started_ms = now_ms(lookup);
        lookup->search =
            routing_resolve_name(lookup->core->exchange->routing, &lookup->scope->routing, name,
                                 lookup->scope->timeout_ms, on_path, lookup);
    }
    return step_of(lookup, error);
}

enum walk_step name_lookup_record(struct name_lookup *lookup, const struct peer_id *key,
                                  bool may_search, struct error *error)
{
    if (!has_begun(lookup) && may_search) {
        lookup->started_ms = now_ms(lookup);
        lookup->search =
            routing_find_record(lookup->core->exchange->routing, &lookup->scope->routing, key,
                                lookup->scope->timeout_ms, on_value, lookup);
    }
    return step_of(lookup, error);
}
