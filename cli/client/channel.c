#include "cli/client/channel.h"

#include "cli/client/helper.h"
#include "cli/client/inheritance.h"
#include "daemon/config/scope.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/poll_wait.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <sys/param.h>
#include <unistd.h>
#include <uv.h>

// Waits are counted in slices, not by the clock, so that time spent suspended does not count.
enum {
    JOIN_SLICE_US = 1000,
    REPLY_SLICE_MS = 100,
    LEAVE_SLICE_US = 200,
    RESEND_AFTER_MS = 8 * CONTROL_ANSWER_WITHIN_MS,
    MIN_TIMEOUT_MS = 30000,
    LEAVE_TIMEOUT_MS = 2000,
    NS_PER_MS = 1000 * 1000,
    REPLY_SLICE_NS = REPLY_SLICE_MS * NS_PER_MS,
    HURRY_AFTER_NS = NS_PER_MS, // a reply with stored blocks comes sooner by itself
};

static uint64_t timeout_ms(const struct channel *channel)
{
    return MAX(channel->config->timeout_ms, MIN_TIMEOUT_MS);
}

static bool owner_lives(const struct channel *channel)
{
    return repository_owner(&channel->repository).instance == channel->owner.instance;
}

// Only a new process can have higher limits. The wait is bounded, since the helper's command may be
// waiting for this one; after it, the helper is better than none.
static void outwait_helper(struct channel *channel, struct poll_wait *wait,
                           const struct observer *observer)
{
    if (wait->waited_us == 0)
        observer->note(NULL, "waiting for a command that is using %s under a lower ulimit",
                       channel->repository.path);
    repository_leave(&channel->repository, channel->client);
    channel->client = 0;
    while (poll_wait_sleep(wait) && owner_lives(channel))
        continue;
}

static bool find_owner(struct channel *channel, const struct observer *observer,
                       struct error *error)
{
    const struct repository *repository = &channel->repository;
    struct poll_wait wait = { .slice_us = JOIN_SLICE_US, .limit_ms = timeout_ms(channel) };
    struct poll_wait for_limits = { .slice_us = JOIN_SLICE_US,
                                    .limit_ms = channel->config->timeout_ms };
    do {
        // Joining comes first: from then on a helper cannot leave.
        if (channel->client == 0)
            channel->client = repository_try_join(repository);
        if (channel->client != 0 && repository_owner(repository).instance == 0 &&
            !repository_is_reserved(repository) &&
            !helper_start(channel->config, repository, timeout_ms(channel), error))
            return false;
        channel->owner = repository_owner(repository);
        if (channel->client == 0 || channel->owner.instance == 0)
            continue;
        if (for_limits.waited_us / 1000 >= for_limits.limit_ms ||
            !inheritance_has_tighter_limits(repository))
            return true;
        outwait_helper(channel, &for_limits, observer);
    } while (poll_wait_sleep(&wait));
    return FAIL(error, STATUS_NOT_FOUND,
                "the process that owns %s has been starting or stopping for %s", repository->path,
                text_of_duration(timeout_ms(channel)).text);
}

static bool set_option(const struct channel *channel, int level, int option, int value)
{
    return nn_setsockopt(channel->socket, level, option, &value, sizeof value) == 0;
}

bool channel_connect(struct channel *channel, struct error *error)
{
    channel->socket = wire_open(AF_SP, NN_REQ);
    channel->is_broken =
        !(channel->socket >= 0 && set_option(channel, NN_REQ, NN_REQ_RESEND_IVL, RESEND_AFTER_MS) &&
          set_option(channel, NN_SOL_SOCKET, NN_RCVTIMEO, REPLY_SLICE_MS) &&
          nn_connect(channel->socket, repository_control_address(&channel->repository).text) >= 0);
    return !channel->is_broken || FAIL_ERRNO(error, STATUS_FAILED, "open the control socket");
}

bool channel_join(struct channel *channel, const struct config *config,
                  const struct observer *observer, struct error *error)
{
    *channel = (struct channel){ .config = config, .socket = -1, .hurry_socket = -1 };
    if (!repository_open(&channel->repository, config->repo, error))
        return false;
    if (find_owner(channel, observer, error))
        return true;
    channel_close(channel);
    return false;
}

static json_t *flags_for_daemon(const struct config *config)
{
    json_t *flags = json_object();
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        if (setting->scope != SCOPE_COMMAND && config->origins[setting - settings] == ORIGIN_FLAG)
            json_object_set_new(flags, setting->name, config_value(config, setting));
    }
    // A fetch may be narrower than its daemon, but not wider.
    if (config->network == NETWORK_PUBLIC && config_origin(config, "network") == ORIGIN_FLAG)
        json_object_set_new(flags, "network", config_value(config, setting_find("network")));
    return flags;
}

static json_t *make_hello(const struct channel *channel)
{
    const struct config *config = channel->config;
    json_t *flags = channel->owner.is_daemon ? flags_for_daemon(config) : json_object();
    struct fetch_scope scope;
    scope_of_config(config, &scope);
    scope.offline |= channel->is_offline;
    json_t *hello = json_pack("{si so so}", "version", CONTROL_VERSION, "settings", flags, "scope",
                              scope_to_json(&scope));
    fetch_scope_fini(&scope);
    field_set_number(hello, "cache_bytes", config->cache_bytes);
    return hello;
}

// A REQ socket keeps the message until it can be sent; any other failure shows as silence.
static void send_message(int socket, void *message)
{
    if (nn_send(socket, &message, NN_MSG, NN_DONTWAIT) < 0)
        nn_freemsg(message);
}

void channel_send(struct channel *channel, const char *operation, json_t *arguments,
                  struct view records)
{
    // A node that was given up on may yet read the last request, so the shared memory must stay as
    // it is.
    channel->memory.is_shared &= !channel->is_broken;
    json_t *header =
        json_pack("{sI sI ss so*}", "client", (json_int_t)channel->client, "sequence",
                  (json_int_t)++channel->sequence, "operation", operation, "arguments", arguments);
    if (channel->sequence == 1)
        json_object_set_new(header, "hello", make_hello(channel));
    if (channel->cancels)
        json_object_set_new(header, "cancel", json_true());
    channel->cancels = false;
    channel->is_awaiting = true;
    channel->awaited_ns = 0;
    channel->hurry_at_ns = HURRY_AFTER_NS;
    send_message(channel->socket, shared_memory_encode(&channel->memory, header, &records, 1));
    json_decref(header);
}

static bool give_up(struct channel *channel, struct error *error)
{
    const char *owner = channel->owner.is_daemon ? "daemon" : "helper process";
    channel->is_awaiting = false;
    channel->is_broken = true;
    const struct store_paths paths = repository_store_paths(&channel->repository);
    if (!owner_lives(channel))
        return store_check_index(&paths, error) &&
               FAIL(error, STATUS_FAILED, "the %s stopped before the command was done", owner);
    return FAIL(error, STATUS_NOT_FOUND, "the %s has not answered for %s", owner,
                text_of_duration(timeout_ms(channel)).text);
}

static bool await_reply(struct channel *channel, uint64_t slices, struct message *reply,
                        struct error *error)
{
    *reply = (struct message){ 0 };
    channel->is_awaiting = false;
    for (uint64_t slice = 0; slice < slices && !channel->is_broken; slice++) {
        void *received = NULL;
        const int length = nn_recv(channel->socket, &received, NN_MSG, 0);
        if (length >= 0)
            return message_decode(received, (size_t)length, reply, error) &&
                   shared_memory_unload(&channel->memory, reply, error);
        if (!owner_lives(channel) || (nn_errno() != ETIMEDOUT && nn_errno() != EINTR))
            break;
    }
    return give_up(channel, error);
}

// On a socket of its own, since a second message on the first would discard a reply on its way. So
// it may overtake its request, and is repeated.
static bool hurry(struct channel *channel, struct error *error)
{
    if (channel->hurry_socket < 0) {
        channel->hurry_socket = wire_open(AF_SP, NN_REQ);
        if (channel->hurry_socket < 0 ||
            nn_connect(channel->hurry_socket,
                       repository_control_address(&channel->repository).text) < 0)
            return FAIL_ERRNO(error, STATUS_FAILED, "open the control socket");
    }
    json_t *header = json_pack("{sI sI sb}", "client", (json_int_t)channel->client, "sequence",
                               (json_int_t)channel->sequence, "hurry", true);
    send_message(channel->hurry_socket, message_encode(header, NULL, 0));
    json_decref(header);
    channel->hurry_at_ns = 2 * channel->awaited_ns;
    return true;
}

bool channel_poll(struct channel *channel, struct pollfd *other, bool may_wait, bool hurries,
                  bool *has_reply, struct error *error)
{
    struct pollfd watched[] = { *other, { .fd = -1, .events = POLLIN } };
    size_t size = sizeof watched[1].fd;
    if (channel->is_awaiting)
        nn_getsockopt(channel->socket, NN_SOL_SOCKET, NN_RCVFD, &watched[1].fd, &size);
    const int slice_ms = hurries ? HURRY_AFTER_NS / NS_PER_MS : REPLY_SLICE_MS;
    poll(watched, COUNT_OF(watched), may_wait ? slice_ms : 0);
    other->revents = watched[0].revents;
    *has_reply = watched[1].revents != 0;

    const uint64_t now_ns = uv_hrtime();
    if (channel->is_awaiting)
        channel->awaited_ns += MIN(now_ns - channel->polled_ns, REPLY_SLICE_NS);
    channel->polled_ns = now_ns;
    if (*has_reply)
        return true;
    if (now_ns - channel->checked_ns >= REPLY_SLICE_NS) {
        channel->checked_ns = now_ns;
        if (!owner_lives(channel) ||
            (channel->is_awaiting && channel->awaited_ns / NS_PER_MS >= timeout_ms(channel)))
            return give_up(channel, error);
    }
    return !hurries || channel->awaited_ns < channel->hurry_at_ns || hurry(channel, error);
}

bool channel_receive(struct channel *channel, struct message *reply, struct error *error)
{
    if (await_reply(channel, timeout_ms(channel) / REPLY_SLICE_MS, reply, error)) {
        shared_memory_accept(&channel->memory, channel->client, reply->header);
        const json_t *failure = json_object_get(reply->header, "error");
        if (failure == NULL)
            return true;
        error_of_json(failure, error);
    }
    message_fini(reply);
    return false;
}

// Only a courtesy, since the node also sees the lock go. But this way the claim is released, and a
// helper is gone, by the time the next command runs.
static void leave_node(struct channel *channel)
{
    struct message reply = { 0 };
    struct error ignored;
    if (channel->is_awaiting && channel_receive(channel, &reply, &ignored))
        message_fini(&reply);
    if (channel->is_broken)
        return;

    repository_leave(&channel->repository, channel->client);
    set_option(channel, NN_SOL_SOCKET, NN_RCVTIMEO, 1); // a helper may exit before its reply is out
    channel_send(channel, "leave", NULL, view_of(NULL, 0));
    const bool answered = await_reply(channel, LEAVE_TIMEOUT_MS, &reply, &ignored);
    const bool is_stopping =
        answered ? field_is_true(json_object_get(reply.header, "result"), "stopping")
                 : !channel->owner.is_daemon;
    message_fini(&reply);
    struct poll_wait wait = { .slice_us = LEAVE_SLICE_US, .limit_ms = MIN_TIMEOUT_MS };
    while (is_stopping && owner_lives(channel) && poll_wait_sleep(&wait))
        continue;
}

void channel_close(struct channel *channel)
{
    if (!channel->is_broken && channel->socket >= 0)
        leave_node(channel);
    if (channel->socket >= 0)
        nn_close(channel->socket);
    if (channel->hurry_socket >= 0)
        nn_close(channel->hurry_socket);
    shared_memory_fini(&channel->memory);
    repository_close(&channel->repository);
}
