// For `share`, on its own helper. "open_share" starts to listen, so that relays are found while the
// command hashes; "start_share" then admits receivers; "share_news" ends when there is something to
// tell, or a moment later, and with "stops" first ends the share.
#include "daemon/operations/operations.h"
#include "exchange/p2p/address/circuit_address.h"
#include "exchange/share/sender.h"
#include "exchange/share/ways_in.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <sodium.h>
#include <stdlib.h>

enum { SETTLING_CHECK_MS = 10, NEWS_WAIT_MS = 200 };

struct share {
    struct fetch_scope scope;
    struct ways_in *ways;
    struct share_sender *sender; // NULL until started
    struct ticket ticket;        // the last that was given out
};

void share_close(struct share *share)
{
    if (share == NULL)
        return;
    if (share->sender != NULL)
        sender_close(share->sender);
    if (share->ways != NULL)
        ways_in_close(share->ways);
    fetch_scope_fini(&share->scope);
    sodium_memzero(&share->ticket, sizeof share->ticket);
    free(share);
}

static bool open_share(struct call *call, const json_t *arguments, struct error *error)
{
    (void)arguments;
    const struct config *config = call->core->config;
    const struct exchange *exchange = call->core->exchange;
    if (!config->is_temporary || call->share != NULL)
        return FAIL(error, STATUS_USAGE, "a share needs a repository to itself");
    struct share *share = call->share = NEW(struct share);
    if (!call_network_scope(call, &share->scope, error))
        return false;
    const struct ways_in_options options = {
        .host = exchange->host,
        .routing = exchange->routing,
        .scope = &share->scope.routing,
        .listen = config->listen,
        .announce = config->announce,
        .relays = config->relays,
        .maps_ports = toggle_is_on(config->port_mapping, share->scope.routing.public_network),
    };
    share->ways = ways_in_open(&options, error);
    if (share->ways == NULL)
        return false;
    call_finish(call, NULL);
    return true;
}

const struct operation operation_open_share = { .name = "open_share", .start = open_share };

struct share_wait {
    struct call *call;
    struct timer timer;
    bool is_over;
};

static void on_wait_over(struct timer *timer)
{
    struct share_wait *wait = CONTAINER_OF(timer, struct share_wait, timer);
    wait->is_over = true;
    task_wake(&wait->call->task);
}

static bool start_waiting(struct call *call, const json_t *arguments, struct error *error)
{
    (void)arguments;
    const struct share *share = call->share;
    if (share == NULL || share->ways == NULL ||
        (share->sender == NULL) != (call->operation == &operation_start_share))
        return FAIL(error, STATUS_USAGE, "%s is out of turn", call->operation->name);
    struct share_wait *wait = call->state;
    wait->call = call;
    timer_init(&wait->timer, call->core->runtime, on_wait_over);
    timer_start(&wait->timer, NEWS_WAIT_MS);
    return true;
}

static void stop_waiting(struct call *call)
{
    timer_stop(&((struct share_wait *)call->state)->timer);
}

static json_t *describe_reach(const struct share *share)
{
    struct buffer words = { 0 };
    ways_in_describe(share->ways, &words);
    json_t *result = json_pack("{so}", "reach", text_to_json(buffer_view(&words)));
    buffer_fini(&words);
    return result;
}

static void give_ticket(struct share *share, json_t *result)
{
    ways_in_fill_ticket(share->ways, &share->ticket);
    char *text = ticket_format(&share->ticket);
    json_object_set_new(result, "ticket", json_string(text));
    free(text);
}

static void start_share(struct call *call)
{
    struct share *share = call->share;
    const json_t *arguments = call->arguments;
    struct error error;
    if (!ways_in_are_settled(share->ways)) {
        timer_start(&((struct share_wait *)call->state)->timer, SETTLING_CHECK_MS);
        return;
    }
    if (!cid_parse(view_of_string(field_text(arguments, "root")), &share->ticket.root, &error)) {
        call_fail(call, &error);
        return;
    }
    ticket_set_name(&share->ticket, view_of_string(field_text(arguments, "name")));
    randombytes_buf(share->ticket.secret, sizeof share->ticket.secret);
    const struct exchange *exchange = call->core->exchange;
    share->sender = sender_open(&(struct sender_options){
        exchange->host, exchange->bitswap, call->core->store, share->ticket.secret,
        field_is_true(arguments, "once"), field_number(arguments, "lifetime_ms") });
    sender_notify(share->sender, &call->task);
    json_t *result = describe_reach(share);
    give_ticket(share, result);
    call_finish(call, result);
}

const struct operation operation_start_share = { "start_share", sizeof(struct share_wait),
                                                 start_waiting, start_share, stop_waiting };

static json_t *describe_news(const struct receiver_news *news)
{
    struct endpoint endpoint = { .name = "" };
    const bool has_host = multiaddr_endpoint(&news->address, &endpoint);
    return json_pack("{si sI ss so sb sI}", "event", news->event,                                //
                     "receiver", (json_int_t)news->number, "id", peer_id_format(&news->id).text, //
                     "host", string_to_json(has_host ? endpoint.name : ""),                      //
                     "relayed", multiaddr_is_relayed(&news->address),                            //
                     "bytes", (json_int_t)news->sent_bytes);
}

static void tell_news(struct call *call)
{
    struct share *share = call->share;
    if (field_is_true(call->arguments, "stops"))
        sender_stop(share->sender);
    json_t *events = json_array();
    for (struct receiver_news news; sender_take_news(share->sender, &news);)
        json_array_append_new(events, describe_news(&news));
    const struct sender_status status = sender_status(share->sender);
    const bool is_done = status.state != SHARE_OPEN && status.fetching == 0;
    if (json_array_size(events) == 0 && !is_done && !((struct share_wait *)call->state)->is_over) {
        json_decref(events);
        return;
    }
    json_t *result = describe_reach(share);
    json_object_update_new(result, json_pack("{so si so sI sI}", "events", events, "state",
                                             status.state, "change", string_to_json(status.change),
                                             "fetching", (json_int_t)status.fetching, "bytes",
                                             (json_int_t)status.sent_bytes));
    if (status.state == SHARE_OPEN && ways_in_have_outdated(share->ways, &share->ticket))
        give_ticket(share, result);
    call_finish(call, result);
}

const struct operation operation_share_news = { "share_news", sizeof(struct share_wait),
                                                start_waiting, tell_news, stop_waiting };
