// Each stage gives WALK_DONE when it has set the next one or decided the response, and otherwise
// what stopped it.
#include "daemon/gateway/content.h"

#include "blockstore/ipld/dag_pb.h"
#include "blockstore/unixfs/node.h"
#include "daemon/gateway/formats.h"
#include "daemon/gateway/media_type.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct content_request;
typedef enum walk_step stage_function(struct content_request *content, struct error *error);

struct content_request {
    struct content_service *service;
    struct server_request *request;
    stage_function *stage; // NULL once the response is ready
    uint64_t started_ms;
    struct query query;
    struct request_source blocks;
    struct path_walk walk;
    struct resolved_content resolved;
    size_t roots_length; // of the path walk's, up to the end of the path that was asked for

    struct routing_search *search;
    char *name_target;
    struct buffer record;
    struct error *name_failure;

    struct byte_stream *sampler;
    struct buffer sample;
};

static stage_function follow_path, fetch_resolved, look_for_index, take_sample, begin_body;

static enum walk_step go_to(struct content_request *content, stage_function *stage)
{
    content->stage = stage;
    return WALK_DONE;
}

static struct server_response *response_of(const struct content_request *content)
{
    return &content->request->response;
}

static bool may_fetch(const struct content_request *content)
{
    return !content->service->scope.offline && !content->query.only_if_cached;
}

static uint64_t now_ms(const struct content_request *content)
{
    return runtime_now_ms(content->service->core->runtime);
}

static void end_search(struct content_request *content, const struct error *error_or_null)
{
    content->search = NULL;
    if (error_or_null != NULL) {
        content->name_failure = NEW(struct error);
        *content->name_failure = *error_or_null;
    }
    task_wake(&content->request->task);
}

static void on_name(void *context, const char *path, uint64_t ttl_ms, const struct error *error)
{
    (void)ttl_ms;
    struct content_request *content = context;
    if (path != NULL) {
        ttl_cache_add(&content->service->names, view_of_string(content->query.ref.name),
                      view_of(path, strlen(path) + 1), now_ms(content));
        content->name_target = memory_copy_string(path);
    }
    end_search(content, error);
}

static void on_record(void *context, struct view record, uint64_t ttl_ms, const struct error *error)
{
    (void)ttl_ms;
    struct content_request *content = context;
    buffer_append(&content->record, record);
    end_search(content, error);
}

// For a name that is not resolved yet. WALK_DONE if a search is to be started.
static enum walk_step check_search(struct content_request *content, struct error *error)
{
    if (content->name_failure != NULL) {
        *error = *content->name_failure;
        return WALK_FAILED;
    }
    if (may_fetch(content))
        return content->search != NULL ? WALK_WAITING : WALK_DONE;
    error_set(error, STATUS_NOT_FOUND, "resolving a name takes the network");
    content->blocks.has_failed = true;
    return WALK_FAILED;
}

static enum walk_step find_record(struct content_request *content, struct error *error)
{
    const struct content_service *service = content->service;
    const struct ref *ref = &content->query.ref;
    if (content->record.length > 0) {
        respond_with_record(&content->resolved, buffer_view(&content->record));
        return go_to(content, NULL);
    }
    struct peer_id key;
    if (ref->name == NULL || ref->path.count > 0 ||
        !peer_id_parse(view_of_string(ref->name), &key, error)) {
        error_set(error, STATUS_USAGE, "only /ipns/KEY, with no path, has an IPNS record");
        return WALK_FAILED;
    }
    const enum walk_step step = check_search(content, error);
    if (step != WALK_DONE)
        return step;
    content->search = routing_find_record(service->core->exchange->routing, &service->scope.routing,
                                          &key, service->scope.timeout_ms, on_record, content);
    return WALK_WAITING;
}

static enum walk_step start_walk(struct content_request *content, const struct ref *start)
{
    path_walk_init(&content->walk, start,
                   content->query.format == FORMAT_CAR ? NULL : &content->service->steps,
                   now_ms(content));
    if (content->walk.path.count <= PATH_WALK_MAX_STEPS)
        return go_to(content, follow_path);
    response_message(response_of(content), HTTP_URI_TOO_LONG, "a path may have %d steps",
                     PATH_WALK_MAX_STEPS);
    return go_to(content, NULL);
}

static enum walk_step resolve_name(struct content_request *content, struct error *error)
{
    struct content_service *service = content->service;
    const char *name = content->query.ref.name;
    const char *target = content->name_target;
    struct view known;
    if (target == NULL && content->search == NULL && content->name_failure == NULL &&
        ttl_cache_find(&service->names, view_of_string(name), now_ms(content), &known))
        target = (const char *)known.data;
    if (target == NULL) {
        const enum walk_step step = check_search(content, error);
        if (step != WALK_DONE)
            return step;
        content->search =
            routing_resolve_name(service->core->exchange->routing, &service->scope.routing, name,
                                 service->scope.timeout_ms, on_name, content);
        return WALK_WAITING;
    }
    struct ref start;
    const enum walk_step step = ref_follow_name(&content->query.ref, target, &start, error)
                                    ? start_walk(content, &start)
                                    : WALK_FAILED;
    ref_fini(&start);
    return step;
}

static enum walk_step follow_path(struct content_request *content, struct error *error)
{
    const enum walk_step step = path_walk_follow(&content->walk, &content->blocks.source, error);
    content->roots_length = content->walk.roots.length;
    content->resolved.cid = content->walk.cid;
    return step == WALK_DONE ? go_to(content, fetch_resolved) : step;
}

// The source keeps the block, so this takes no waiting.
static bool describe(struct content_request *content, struct error *error)
{
    struct resolved_content *resolved = &content->resolved;
    struct reader *reader =
        reader_new(resolved->source, &resolved->block->cid, &(struct read_options){ 0 });
    struct read_item item;
    const bool is_valid = reader_next(reader, &item, error) == WALK_ITEM;
    if (is_valid) {
        const struct unixfs_metadata *metadata = &item.entry->metadata;
        resolved->type = item.entry->type;
        resolved->size = item.entry->size;
        resolved->link_target = item.data;
        // A name can move to content with an older date.
        resolved->modified = content->query.ref.name == NULL ? metadata->mtime_seconds : 0;
    }
    reader_free(reader);
    return is_valid;
}

static enum walk_step respond(struct content_request *content,
                              void (*fill_response)(const struct resolved_content *))
{
    struct server_response *response = response_of(content);
    fill_response(&content->resolved);
    if (response->status < HTTP_BAD_REQUEST) {
        content->walk.roots.length = content->roots_length;
        response_header(response, "X-Ipfs-Roots", buffer_string(&content->walk.roots));
    }
    if (response->body == NULL || strcmp(content->request->method, "HEAD") == 0)
        return go_to(content, NULL);
    request_source_read_ahead(&content->blocks);
    return go_to(content, begin_body);
}

static enum walk_step choose_for_file(struct content_request *content)
{
    struct resolved_content *resolved = &content->resolved;
    resolved->media_type = resolved->type == ENTRY_SYMLINK
                               ? "inode/symlink"
                               : media_type_of_name(resolved_file_name(resolved));
    // Only to tell the type, no block is fetched that the range does not need.
    const bool is_one_block = resolved->size <= resolved->block->data.length;
    if (resolved->media_type != NULL || !(is_one_block || resolved_is_read_from_start(resolved)))
        return respond(content, respond_with_file);
    const struct byte_range start = { 0, MEDIA_TYPE_SAMPLE_BYTES };
    content->sampler = file_stream_new(resolved->source, &resolved->block->cid, start);
    return go_to(content, take_sample);
}

static enum walk_step choose_for_directory(struct content_request *content)
{
    if (content->query.ends_in_slash) {
        path_walk_add_step(&content->walk, "index.html");
        return go_to(content, look_for_index);
    }
    struct buffer location = { 0 };
    query_append_path(&content->query, &location);
    buffer_printf(&location, "/%s", content->query.arguments);
    response_redirect(response_of(content), buffer_string(&location));
    buffer_fini(&location);
    return go_to(content, NULL);
}

// Sound dag-pb with some other program's data, which the reader would take for damaged UnixFS.
static bool has_foreign_data(const struct block *block)
{
    struct dag_pb_node outer;
    struct unixfs_node inner;
    struct error ignored;
    return block->cid.codec == CODEC_DAG_PB && dag_pb_decode(block->data, &outer, &ignored) &&
           outer.has_data && !unixfs_decode(outer.data, &inner, &ignored);
}

static enum walk_step fetch_resolved(struct content_request *content, struct error *error)
{
    struct resolved_content *resolved = &content->resolved;
    const enum format format = content->query.format;
    const enum walk_step step = request_source_keep(&content->blocks, &content->walk.cid, error);
    if (step != WALK_DONE)
        return step;
    resolved->block = content->blocks.kept;
    if (format == FORMAT_RAW)
        return respond(content, respond_with_raw);
    if (format == FORMAT_CAR && content->query.car.scope != DAG_SCOPE_ENTITY)
        return respond(content, respond_with_car);
    if ((format == FORMAT_CAR || format == FORMAT_TAR) && has_foreign_data(resolved->block))
        resolved->type = ENTRY_OTHER;
    else if (!describe(content, error))
        return WALK_FAILED;

    if (format == FORMAT_CAR)
        return respond(content, respond_with_car);
    if (resolved->type == ENTRY_OTHER || format == FORMAT_DAG_JSON || format == FORMAT_DAG_CBOR)
        return respond(content, respond_with_document);
    if (format == FORMAT_TAR)
        return respond(content, respond_with_tar);
    if (resolved->type != ENTRY_DIRECTORY)
        return choose_for_file(content);
    if (!resolved->is_index)
        return choose_for_directory(content);
    error_set(error, STATUS_INVALID, "its index.html is a directory");
    return WALK_FAILED;
}

static enum walk_step look_for_index(struct content_request *content, struct error *error)
{
    const enum walk_step step = path_walk_follow(&content->walk, &content->blocks.source, error);
    if (step == WALK_FAILED && error->status == STATUS_NOT_FOUND && !content->blocks.has_failed)
        return respond(content, respond_with_listing);
    content->resolved.is_index = step == WALK_DONE;
    return step == WALK_DONE ? go_to(content, fetch_resolved) : step;
}

static enum walk_step take_sample(struct content_request *content, struct error *error)
{
    struct view piece;
    enum walk_step step = WALK_ITEM;
    while ((step = content->sampler->next(content->sampler, &piece, error)) == WALK_ITEM)
        buffer_append(&content->sample, piece);
    if (step != WALK_DONE)
        return step;
    content->sampler->free(content->sampler);
    content->sampler = NULL;
    content->resolved.media_type = media_type_of_sample(buffer_view(&content->sample));
    return respond(content, respond_with_file);
}

// The headers wait for the first piece, so that a failure to get it is still a status.
static enum walk_step begin_body(struct content_request *content, struct error *error)
{
    struct server_response *response = response_of(content);
    const enum walk_step step = response->body->next(response->body, &response->start, error);
    return step == WALK_ITEM || step == WALK_DONE ? go_to(content, NULL) : step;
}

static enum http_status status_of(const struct content_request *content, const struct error *error)
{
    if (error->status == STATUS_USAGE)
        return HTTP_BAD_REQUEST;
    if (error->status == STATUS_INVALID)
        return content->blocks.has_failed ? HTTP_BAD_REQUEST : HTTP_UNPROCESSABLE_CONTENT;
    if (error->status != STATUS_NOT_FOUND)
        return HTTP_INTERNAL_ERROR;
    if (content->name_failure != NULL)
        return now_ms(content) - content->started_ms >= content->service->scope.timeout_ms
                   ? HTTP_GATEWAY_TIMEOUT
                   : HTTP_NOT_FOUND;
    if (!content->blocks.has_failed)
        return HTTP_NOT_FOUND;
    if (content->query.only_if_cached)
        return HTTP_PRECONDITION_FAILED;
    return may_fetch(content) ? HTTP_GATEWAY_TIMEOUT : HTTP_NOT_FOUND;
}

// Completes every response about content. Scripts of any origin may read it: a CID is no secret.
static bool finish(struct content_request *content, const struct error *error_or_null)
{
    struct server_response *response = response_of(content);
    struct buffer path = { 0 };
    if (content->query.root != NULL) {
        text_escape(&path, view_of_string(content->query.root));
        query_append_steps(&content->query, &path);
    }
    if (error_or_null != NULL)
        response_message(response, status_of(content, error_or_null), "%s%s%s",
                         buffer_string(&path), path.length > 0 ? ": " : "", error_or_null->message);
    if (response->status == HTTP_GATEWAY_TIMEOUT)
        response_header(response, "Retry-After", "60");
    if (path.length > 0)
        response_header(response, "X-Ipfs-Path", buffer_string(&path));
    response_header(response, "Vary", "Accept");
    response_header(response, "Access-Control-Allow-Origin", "*");
    response_header(response, "Access-Control-Expose-Headers", "*");
    buffer_fini(&path);
    return true;
}

bool content_continue(struct server_request *request)
{
    struct content_request *content = request->state;
    struct error error;
    enum walk_step step = WALK_DONE;
    while (step == WALK_DONE && content->stage != NULL)
        step = content->stage(content, &error);
    if (step == WALK_BUSY)
        task_yield(&request->task);
    return (step == WALK_DONE || step == WALK_FAILED) &&
           finish(content, step == WALK_FAILED ? &error : NULL);
}

// A browser is sent to the site's own origin. Programs are not, since many cannot resolve it.
static bool redirect_to_site(struct content_request *content, struct http_host host)
{
    const char *accept = request_header(content->request, "Accept");
    // Behind a reverse proxy, these say what the browser asked for.
    const char *outer_host = request_header(content->request, "X-Forwarded-Host");
    const char *outer_scheme = request_header(content->request, "X-Forwarded-Proto");
    if (host.kind == HOST_LOCALHOST && outer_host != NULL)
        host = http_host_of(outer_host);
    if (host.kind != HOST_LOCALHOST || content->query.format != FORMAT_DEFAULT || accept == NULL ||
        strstr(accept, "text/html") == NULL)
        return false;
    struct buffer location = { 0 };
    const bool is_https = outer_scheme != NULL && strcasecmp(outer_scheme, "https") == 0;
    buffer_printf(&location, "%s://", is_https ? "https" : "http");
    const bool has_site = site_host_of(&content->query.ref, &location);
    if (has_site) {
        buffer_printf(&location, "%s", host.port);
        query_append_steps(&content->query, &location);
        if (content->query.ref.path.count == 0 && !content->query.ends_in_slash)
            buffer_append_byte(&location, '/');
        buffer_printf(&location, "%s", content->query.arguments);
        response_redirect(response_of(content), buffer_string(&location));
    }
    buffer_fini(&location);
    return has_site;
}

bool content_start(struct content_service *service, struct server_request *request,
                   struct http_host host)
{
    struct content_request *content = request->state = NEW(struct content_request);
    content->service = service;
    content->request = request;
    content->started_ms = now_ms(content);
    content->resolved = (struct resolved_content){ .request = request,
                                                   .query = &content->query,
                                                   .walk = &content->walk,
                                                   .source = &content->blocks.source };
    struct error error;
    const bool is_valid = query_parse(request, host, &content->query, &error);
    struct fetch_scope scope = service->scope;
    scope.offline = !may_fetch(content);
    request_source_init(&content->blocks, &service->read_ahead, &scope, &request->task);
    if (!is_valid)
        return finish(content, &error);

    if (content->query.format == FORMAT_IPNS_RECORD)
        content->stage = find_record;
    else if (redirect_to_site(content, host))
        content->stage = NULL;
    else if (content->query.ref.name != NULL)
        content->stage = resolve_name;
    else
        start_walk(content, &content->query.ref);
    return content_continue(request);
}

void content_release(struct server_request *request)
{
    struct content_request *content = request->state;
    if (content->search != NULL)
        routing_cancel(content->search);
    if (content->sampler != NULL)
        content->sampler->free(content->sampler);
    path_walk_fini(&content->walk);
    request_source_fini(&content->blocks);
    query_fini(&content->query);
    buffer_fini(&content->sample);
    buffer_fini(&content->record);
    free(content->name_target);
    free(content->name_failure);
    free(content);
}

void content_service_init(struct content_service *service, struct core *core, bool fetches)
{
    *service = (struct content_service){ .core = core, .read_ahead.core = core };
    fetch_scope_copy(&service->scope, &core->scope);
    service->scope.offline |= !fetches;
    exchange_settle_scope(core->exchange, &service->scope);
}

void content_service_fini(struct content_service *service)
{
    ttl_cache_fini(&service->names);
    ttl_cache_fini(&service->steps);
    fetch_scope_fini(&service->scope);
}
