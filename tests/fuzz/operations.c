// Two commands send any requests to an offline daemon that listens nowhere. Its store is real, its
// clock virtual, and the replies cross nanomsg's in-process transport.
#include "daemon/operations/operations.h"

#include "daemon/config/scope.h"
#include "daemon/control/records.h"
#include "daemon/control/session.h"
#include "daemon/core/jobs.h"
#include "runtime/base/json_fields.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch_store.h"
#include "tests/support/virtual_runtime.h"

#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <stdlib.h>
#include <string.h>

// A step's first byte. The second picks the command, an operation for a header that names none, and
// how many turns pass afterwards. Then come the JSON header and the records, in both of which #
// stands for the last block's CID.
enum step_flag {
    MAKES_BLOCK = 1, // the records are the data of one block, whose CID is worked out here
    IS_DAG_PB = 2,
    REPEATS = 4,
    ABANDONS = 8, // it does not ask the operation to continue
    HURRIES = 16, // it does not even wait for the reply
    FALLS_SILENT = 32,
    LEAVES = 64,
};

enum { IS_SHARED = 1, HAS_TINY_CACHE = 2 };
enum { COMMANDS = 2, LONGEST_OPERATION_MS = 10000, SILENCE_MS = 6000, TICK_MS = 10 };

static const char *const operation_names[] = {
    "put",     "fetch",     "sync",         "pin",      "pin_many", "pins",
    "unpin",   "gc",        "fsck",         "add_jobs", "jobs",     "await_job",
    "connect", "providers", "resolve_name", "status",   "peers",    "continue",
};

struct fuzzed_command {
    int socket;
    struct control_session *session;
};

struct scene {
    struct config config;
    struct repository repository;
    struct scratch_store scratch;
    struct core core;
    int socket;
    struct fuzzed_command commands[COMMANDS];
    struct cid last_block;
    bool was_trusted; // with the hashes of a put
    size_t results, errors;
};

// nanomsg's start and end take milliseconds, so these sockets serve every input.
static void connect_commands(struct scene *scene)
{
    static const char address[] = "inproc://fuzz";
    static int sockets[1 + COMMANDS];
    static bool are_open;
    for (size_t i = 0; i < COUNT_OF(sockets) && !are_open; i++) {
        sockets[i] = wire_open(AF_SP_RAW, i == 0 ? NN_REP : NN_REQ);
        REQUIRE((i == 0 ? nn_bind : nn_connect)(sockets[i], address) >= 0);
    }
    are_open = true;
    scene->socket = sockets[0];
    for (size_t i = 0; i < COMMANDS; i++)
        scene->commands[i].socket = sockets[1 + i];
}

static void open_node(struct scene *scene, uint8_t flags)
{
    struct config *config = &scene->config;
    struct core *core = &scene->core;
    struct error error;
    config_init(config);
    config->offline = true;
    config->network = NETWORK_PRIVATE;
    config->cache_bytes = flags & HAS_TINY_CACHE ? 8 * KIB : MIB;
    config->control_group = flags & IS_SHARED ? memory_copy_string("group") : NULL;
    *core = (struct core){ config, &scene->repository, true, .runtime = virtual_runtime_new() };
    scope_of_config(config, &core->scope);
    scratch_store_open(&scene->scratch, core->runtime, config->cache_bytes);
    scene->repository = (struct repository){
        .path = scene->scratch.path, .run_directory = -1, .locks = -1, .is_ours = true
    };
    core->store = scene->scratch.store;
    core->jobs = jobs_open(core);
    const struct exchange_options options = { .store = core->store,
                                              .identity = example_identity(0),
                                              .dns_server = NO_DNS_SERVER,
                                              .daemon_scope = &core->scope };
    core->exchange = memory_require(exchange_new(core->runtime, &options, &error));
}

static void close_node(struct scene *scene)
{
    struct core *core = &scene->core;
    jobs_close(core->jobs);
    exchange_close(core->exchange);
    scratch_store_close(&scene->scratch);
    virtual_runtime_free(core->runtime);
    fetch_scope_fini(&core->scope);
    config_fini(&scene->config);
}

// A bare request id is sent, for the route that the reply takes.
static void send_request(struct scene *scene, struct fuzzed_command *command, const json_t *header,
                         struct view records)
{
    static const uint8_t id[] = { 0x80, 0, 0, 0 };
    struct reply_route route = { .socket = scene->socket };
    struct nn_iovec body = { &(uint8_t){ 0 }, 1 };
    REQUIRE(nn_send(command->socket, id, sizeof id, NN_DONTWAIT) == sizeof id);
    REQUIRE(nn_recvmsg(scene->socket,
                       &(struct nn_msghdr){ &body, 1, (void *)&route.header, NN_MSG },
                       NN_DONTWAIT) == 0);
    struct message request = { .header = json_deep_copy(header), .bytes = blob_copy(records) };
    request.records = blob_view(request.bytes);
    session_receive(command->session, &request, &route);
    route_drop(&route);
    message_fini(&request);
}

static void check_reply(struct scene *scene, struct message reply)
{
    const json_t *result = json_object_get(reply.header, "result");
    const json_t *failure = json_object_get(reply.header, "error");
    const uint64_t status = field_number(failure, "status");
    REQUIRE(result == NULL || (failure == NULL && json_is_object(result)));
    REQUIRE(failure == NULL || (status > STATUS_OK && status <= STATUS_STORAGE &&
                                field_text(failure, "error")[0] != '\0'));
    scene->results += result != NULL;
    scene->errors += failure != NULL;
    while (reply.records.length > 0) {
        struct delivery delivery;
        struct error error;
        REQUIRE(wire_take_delivery(&reply, &delivery, &error));
        REQUIRE(delivery.block == NULL || scene->was_trusted ||
                block_verify(&delivery.block->cid, delivery.block->data, &error));
        block_release(delivery.block);
    }
}

// NULL if none has come.
static struct blob *take_reply(struct scene *scene, const struct fuzzed_command *command)
{
    void *bytes = NULL;
    const int length = nn_recv(command->socket, (void *)&bytes, NN_MSG, NN_DONTWAIT);
    if (length < 0)
        return NULL;
    struct blob *copy = blob_copy(view_of(bytes, (size_t)length));
    struct message reply;
    struct error error;
    REQUIRE(message_decode(bytes, (size_t)length, &reply, &error));
    check_reply(scene, reply);
    message_fini(&reply);
    return copy;
}

// Exactly one reply comes, in time.
static struct blob *await_reply(struct scene *scene, const struct fuzzed_command *command)
{
    virtual_runtime_advance(scene->core.runtime, 0);
    for (unsigned waited_ms = 0; session_is_awaited(command->session); waited_ms += TICK_MS) {
        REQUIRE(waited_ms < CONTROL_ANSWER_WITHIN_MS);
        virtual_runtime_advance(scene->core.runtime, TICK_MS);
    }
    struct blob *reply = take_reply(scene, command);
    REQUIRE(reply != NULL && take_reply(scene, command) == NULL);
    return reply;
}

// Only a fetch that wants nothing may go on for ever.
static void continue_to_end(struct scene *scene, struct fuzzed_command *command)
{
    const struct control_session *session = command->session;
    const uint64_t deadline_ms = runtime_now_ms(scene->core.runtime) + LONGEST_OPERATION_MS;
    while (session->call.operation != NULL && session->sequence < INT64_MAX &&
           (session->call.operation != &operation_fetch ||
            fetcher_want_count(session->call.fetcher) > 0)) {
        REQUIRE(runtime_now_ms(scene->core.runtime) < deadline_ms);
        json_t *header = json_pack("{ss}", "operation", "continue");
        field_set_number(header, "sequence", session->sequence + 1);
        send_request(scene, command, header, LITERAL(""));
        blob_release(await_reply(scene, command));
        json_decref(header);
    }
}

static void ask(struct scene *scene, struct fuzzed_command *command, uint8_t flags,
                const json_t *header, struct view records)
{
    const uint64_t sequence = field_number(header, "sequence");
    const bool is_stale = sequence == 0 || sequence < command->session->sequence;
    blob_release(take_reply(scene, command)); // of a request that it did not wait for
    scene->was_trusted |= scene->config.control_group == NULL &&
                          field_is_true(json_object_get(header, "arguments"), "hashed");
    send_request(scene, command, header, records);
    if (is_stale)
        REQUIRE(take_reply(scene, command) == NULL);
    if (is_stale || (flags & HURRIES))
        return;
    struct blob *reply = await_reply(scene, command);
    if (flags & REPEATS) {
        send_request(scene, command, header, records);
        struct blob *again = await_reply(scene, command);
        REQUIRE(view_equal(blob_view(reply), blob_view(again)));
        blob_release(again);
    }
    blob_release(reply);
    if (!(flags & ABANDONS))
        continue_to_end(scene, command);
}

static bool join(struct scene *scene, struct fuzzed_command *command, const json_t *hello)
{
    json_t *plain = json_pack("{si}", "version", CONTROL_VERSION);
    struct error error;
    command->session = session_open(&scene->core, 1 + (uint64_t)(command - scene->commands),
                                    hello != NULL ? hello : plain, &error);
    json_decref(plain);
    if (command->session != NULL) // the node rules the network out too, but is what is being tested
        command->session->call.scope.offline = true;
    return command->session != NULL;
}

static void leave(struct scene *scene, struct fuzzed_command *command)
{
    if (command->session != NULL)
        session_close(command->session);
    command->session = NULL;
    blob_release(take_reply(scene, command));
}

static void expand(struct view bytes, struct view replacement, struct buffer *out)
{
    while (bytes.length > 0) {
        const struct view byte = take_up_to(&bytes, 1);
        buffer_append(out, byte.data[0] == '#' ? replacement : byte);
    }
}

// The header ends at a NUL. Without a valid one it is empty.
static json_t *take_header(const struct scene *scene, struct view *bytes)
{
    struct buffer text = { 0 };
    expand(take_up_to(bytes, strnlen((const char *)bytes->data, bytes->length)),
           view_of_string(cid_format(&scene->last_block).text), &text);
    take_byte(bytes);
    json_t *header = json_loads(buffer_string(&text), 0, NULL);
    buffer_fini(&text);
    if (json_is_object(header))
        return header;
    json_decref(header);
    return json_object();
}

static void make_records(struct scene *scene, uint8_t flags, struct view bytes, struct buffer *out)
{
    struct buffer data = { 0 };
    expand(bytes, cid_bytes(&scene->last_block), &data);
    if (flags & MAKES_BLOCK) {
        scene->last_block =
            cid_of_sha2_256(1, flags & IS_DAG_PB ? CODEC_DAG_PB : CODEC_RAW, buffer_view(&data));
        wire_append_block_head(out, &scene->last_block, data.length);
    }
    buffer_append(out, buffer_view(&data));
    buffer_fini(&data);
}

static void take_step(struct scene *scene, struct view bytes)
{
    const uint8_t flags = take_byte(&bytes), where = take_byte(&bytes);
    struct fuzzed_command *command = &scene->commands[where % COMMANDS];
    json_t *header = take_header(scene, &bytes);
    struct buffer records = { 0 };
    make_records(scene, flags, bytes, &records);
    if (command->session != NULL || join(scene, command, json_object_get(header, "hello"))) {
        json_t *defaults = json_pack("{ss}", "operation",
                                     operation_names[where / COMMANDS % COUNT_OF(operation_names)]);
        field_set_number(defaults, "sequence", command->session->sequence + 1);
        json_object_update_missing(header, defaults);
        json_decref(defaults);
        ask(scene, command, flags, header, buffer_view(&records));
    }
    for (size_t turns = where / COMMANDS / COUNT_OF(operation_names); turns > 0; turns--)
        virtual_runtime_step(scene->core.runtime);
    if (flags & FALLS_SILENT)
        virtual_runtime_advance(scene->core.runtime, SILENCE_MS);
    if (flags & LEAVES)
        leave(scene, command);
    json_decref(header);
    buffer_fini(&records);
}

// The first part has the node's flags. Each other one is a step.
static bool run_operations(struct view input)
{
    struct scene scene = { .last_block = example_cid(1, CODEC_RAW) };
    connect_commands(&scene);
    open_node(&scene, take_byte(&input));
    struct parts parts = parts_of(input);
    for (size_t i = 1; i < parts.count; i++)
        take_step(&scene, parts_at(&parts, i));
    parts_fini(&parts);
    for (size_t i = 0; i < COMMANDS; i++)
        leave(&scene, &scene.commands[i]);

    virtual_runtime_advance(scene.core.runtime, LONGEST_OPERATION_MS);
    const struct store_usage usage = store_usage(scene.core.store);
    REQUIRE(usage.claimed_bytes == 0 && usage.cached_bytes <= scene.config.cache_bytes);
    REQUIRE(scene.was_trusted || scratch_store_faults(&scene.scratch) == 0);
    close_node(&scene);
    return scene.results > 0 && scene.errors == 0;
}

static void append_request(struct buffer *out, uint8_t flags, const char *operation,
                           const char *arguments, struct view records)
{
    uint8_t index = 0;
    while (strcmp(operation_names[index], operation) != 0)
        index++;
    append_step(out, flags, index * COMMANDS, LITERAL(""));
    buffer_printf(out, "{\"arguments\":{%s}}%c", arguments, '\0');
    buffer_append(out, records);
}

static void append_hello(struct buffer *out)
{
    json_t *header = json_pack(
        "{ss s{si so s{sb}}}", "operation", "status", "hello", "version", CONTROL_VERSION, "scope",
        scope_to_json(&(struct fetch_scope){ .timeout_ms = 1000 }), "settings", "offline", true);
    char *text = memory_require(json_dumps(header, JSON_COMPACT));
    append_step(out, 0, 0, view_of_string(text));
    free(text);
    json_decref(header);
}

static void seed_operations(struct seeds *seeds)
{
    static const char pins[] =
        "\"pins\":[{\"root\":\"#\",\"name\":\"a\",\"replace\":true},"
        "{\"root\":\"#\",\"origin\":\"#\",\"max_bytes\":999}],\"attempts\":1";
    static const char pin[] = "\"root\":\"#\",\"name\":\"a\",\"only_root\":false";
    const struct view none = LITERAL(""), want = LITERAL("\x01\x06\x01#");
    const struct view parent = LITERAL("\x12\x26\x0a\x24#"); // a node with one link
    const struct cid sample = example_cid(1, CODEC_RAW);
    struct buffer *out = &seeds->draft, record = { 0 };
    wire_append_block_head(&record, &sample, strlen("sample"));
    buffer_append(&record, LITERAL("sample"));

    buffer_append_byte(out, IS_SHARED);
    append_hello(out);
    append_request(out, 0, "put", "\"hashed\":true,\"for_cache\":true", buffer_view(&record));
    append_request(out, REPEATS, "fetch", "\"keep\":2", want);
    append_request(out, MAKES_BLOCK | IS_DAG_PB, "put", "", parent);
    append_request(out, 0, "sync", "", none);
    append_request(out, 0, "pin", pin, none);
    append_request(out, 0, "pins", pin, none);
    append_request(out, 0, "fsck", "\"repair\":true", none);
    append_request(out, LEAVES, "unpin", pin, none);
    append_request(out, 0, "gc", "", none);
    seeds_add_draft(seeds);

    buffer_append_byte(out, 0);
    append_request(out, MAKES_BLOCK, "put", "", LITERAL("data"));
    append_request(out, 0, "pin_many", pins, none);
    append_request(out, 0, "add_jobs", pins, none);
    append_request(out, 0, "await_job", "\"id\":1,\"cancel\":false", none);
    append_request(out, 0, "jobs", "", none);
    seeds_add_draft(seeds);
    buffer_fini(&record);
}

const struct fuzz_target operations_target = { "operations", run_operations, seed_operations };
