#include "daemon/core/name_follower.h"

#include "blockstore/unixfs/ref.h"
#include "blockstore/unixfs/resolver.h"
#include "daemon/config/scope.h"
#include "daemon/core/fetcher.h"
#include "exchange/routing/name_watch.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <stdlib.h>

enum { PATH_RETRY_MS = 30000 };

struct name_follower {
    char *text;
    json_t *records; // of the last version taken, or NULL

    struct task *task; // NULL until it has started
    struct ref ref;
    struct fetch_scope scope, complete_scope;
    struct name_watch *watch;
    struct error setback; // yet to be reported, if its status is set

    // Of a version whose path is being followed.
    json_t *next_records;
    struct ref next;
    struct fetcher *fetcher;
    struct resolver *resolver;
    struct timer retry;
};

struct name_follower *name_follower_of_json(const json_t *json)
{
    if (field_text(json, "follow")[0] == '\0')
        return NULL;
    struct name_follower *follower = NEW(struct name_follower);
    follower->text = memory_copy_string(field_text(json, "follow"));
    if (json_object_get(json, "records") != NULL)
        follower->records = json_string(field_text(json, "records"));
    return follower;
}

void name_follower_save(const struct name_follower *follower, json_t *json)
{
    json_object_set_new(json, "follow", json_string(follower->text));
    if (follower->records != NULL)
        json_object_set(json, "records", follower->records);
}

const char *name_follower_ref(const struct name_follower *follower)
{
    return follower->text;
}

bool name_follower_has_version(const struct name_follower *follower)
{
    return follower->records != NULL;
}

static void stop_resolving(struct name_follower *follower)
{
    resolver_free(follower->resolver);
    fetcher_close(follower->fetcher);
    follower->resolver = NULL;
    follower->fetcher = NULL;
    timer_stop(&follower->retry);
}

static void drop_next(struct name_follower *follower)
{
    stop_resolving(follower);
    json_decref(follower->next_records);
    ref_fini(&follower->next);
    follower->next_records = NULL;
    follower->next = (struct ref){ 0 };
}

void name_follower_free(struct name_follower *follower)
{
    if (follower == NULL)
        return;
    drop_next(follower);
    name_watch_end(follower->watch);
    fetch_scope_fini(&follower->scope);
    fetch_scope_fini(&follower->complete_scope);
    ref_fini(&follower->ref);
    json_decref(follower->records);
    free(follower->text);
    free(follower);
}

static void on_changed(void *context, const struct name_version *version)
{
    struct name_follower *follower = context;
    drop_next(follower);
    if (ref_follow_name(&follower->ref, version->path, &follower->next, &follower->setback))
        follower->next_records = text_to_base64(version->records);
    task_wake(follower->task);
}

static void on_failed(void *context, const struct error *error)
{
    struct name_follower *follower = context;
    follower->setback = *error;
    task_wake(follower->task);
}

static void on_retry(struct timer *timer)
{
    task_wake(CONTAINER_OF(timer, struct name_follower, retry)->task);
}

static bool start(struct name_follower *follower, struct core *core, const json_t *scope,
                  struct error *error)
{
    static const struct name_watch_events events = { on_changed, on_failed };
    timer_init(&follower->retry, core->runtime, on_retry);
    if (!scope_of_json(scope, &follower->scope, error) ||
        !ref_parse(follower->text, &follower->ref, error))
        return false;
    if (follower->ref.name == NULL)
        return FAIL(error, STATUS_USAGE, "only a name under /ipns/ can be followed");
    fetch_scope_copy(&follower->complete_scope, &follower->scope);
    exchange_complete_scope(core->exchange, &follower->complete_scope);
    if (follower->complete_scope.offline) // until a daemon is online again
        return true;
    struct buffer records = { 0 };
    if (follower->records == NULL ||
        text_from_base64(json_string_value(follower->records), &records))
        follower->watch =
            name_watch_start(core->exchange->routing,
                             &(struct name_watch_options){
                                 &follower->complete_scope.routing, follower->ref.name,
                                 buffer_view(&records), follower->complete_scope.timeout_ms },
                             &events, follower, error);
    else
        error_set(error, STATUS_INVALID, "the records kept of the name are damaged");
    buffer_fini(&records);
    return follower->watch != NULL;
}

static enum follow_step follow_path(struct name_follower *follower, struct core *core,
                                    struct followed_version *version, struct error *error)
{
    if (follower->resolver == NULL) {
        follower->fetcher = fetcher_open(
            core, &(struct fetcher_options){ .scope = &follower->scope }, follower->task);
        follower->resolver = resolver_new(fetcher_source(follower->fetcher), &follower->next.root,
                                          &follower->next.path);
    }
    struct block *passed = NULL;
    const enum walk_step step = resolver_next(follower->resolver, &passed, error);
    if (step == WALK_ITEM || step == WALK_BUSY)
        task_yield(follower->task);
    if (step == WALK_FAILED) {
        stop_resolving(follower);
        timer_start(&follower->retry, PATH_RETRY_MS);
        return FOLLOW_SETBACK;
    }
    if (step != WALK_DONE)
        return FOLLOW_WAITING;
    const bool is_link = resolver_result(follower->resolver)->rest[0] == '\0' ||
                         FAIL(error, STATUS_FAILED, "the path ends inside a block, not at a link");
    *version =
        (struct followed_version){ resolver_result(follower->resolver)->cid, follower->next.root };
    if (is_link) {
        json_decref(follower->records);
        follower->records = json_incref(follower->next_records);
    }
    drop_next(follower);
    return is_link ? FOLLOW_VERSION : FOLLOW_SETBACK;
}

enum follow_step name_follower_step(struct name_follower *follower, struct core *core,
                                    const json_t *scope, struct task *task,
                                    struct followed_version *version, struct error *error)
{
    const bool is_first = follower->task == NULL;
    follower->task = task;
    if (is_first && !start(follower, core, scope, error))
        return FOLLOW_FAILED;
    if (follower->setback.status != STATUS_OK) {
        *error = follower->setback;
        follower->setback.status = STATUS_OK;
        task_wake(task);
        return FOLLOW_SETBACK;
    }
    if (follower->next_records == NULL || timer_is_running(&follower->retry))
        return FOLLOW_WAITING;
    return follow_path(follower, core, version, error);
}
