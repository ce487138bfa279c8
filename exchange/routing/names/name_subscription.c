#include "exchange/routing/names/name_subscription.h"

#include "exchange/p2p/address/dnsaddr.h"
#include "exchange/routing/common/contact.h"
#include "exchange/routing/names/ipns_record.h"
#include "exchange/routing/names/name_server.h"
#include "runtime/base/backoff.h"

#include <stdlib.h>

enum {
    MAX_UNNAMED_PEERS = 64, // others are not asked
    NAMED_TIMEOUT_MS = 10000,
    CONNECTED_TIMEOUT_MS = 3000, // so that a silent stranger holds up no search for long
    FIRST_BACKOFF_MS = 250,
    LONGEST_BACKOFF_MS = 4000,
};

struct name_subscription {
    struct name_subscription_options options;
    struct host_observer observer;
    struct list peers;
    struct list id_searches; // for those named by /dnsaddr alone
    size_t unnamed, answered;
    struct error failure;
};

struct asked_peer {
    struct link link;
    struct name_subscription *subscription;
    struct contact contact; // with addresses only if it was named
    struct dial *dial;
    struct stream *stream;
    struct timer timer; // the timeout while awaited, else the backoff
    bool is_awaited;
    uint32_t failures; // in a row
};

static void hang_up(struct asked_peer *peer)
{
    if (peer->dial != NULL)
        dial_cancel(peer->dial);
    if (peer->stream != NULL)
        stream_reset(peer->stream);
    peer->dial = NULL;
    peer->stream = NULL;
    peer->is_awaited = false;
    timer_stop(&peer->timer);
}

static void peer_free(struct asked_peer *peer)
{
    hang_up(peer);
    peer->subscription->unnamed -= peer->contact.length == 0;
    host_unkeep(peer->subscription->options.host, &peer->contact.id);
    list_remove(&peer->link);
    free(peer);
}

static bool speaks_names(const struct peer_info *peer)
{
    return string_list_contains(&peer->protocols, NAMES_PROTOCOL);
}

// `why` is NULL if the peer was reached.
static void lose(struct asked_peer *peer, const struct error *why)
{
    struct name_subscription *subscription = peer->subscription;
    const struct name_subscription_options *options = &subscription->options;
    const bool is_named = peer->contact.length > 0;
    if (is_named && why != NULL)
        subscription->failure = *why;
    hang_up(peer);
    if (is_named && options->lasts)
        timer_start(&peer->timer,
                    backoff_delay(FIRST_BACKOFF_MS, peer->failures++, LONGEST_BACKOFF_MS));
    else
        peer_free(peer);
    options->heard(options->context, view_of(NULL, 0), false);
}

static void on_message(void *context, struct stream *stream, struct blob *message)
{
    (void)stream;
    struct asked_peer *peer = context;
    struct name_subscription *subscription = peer->subscription;
    const bool is_push = !peer->is_awaited;
    subscription->answered += !is_push;
    peer->is_awaited = false;
    peer->failures = 0;
    timer_stop(&peer->timer);
    subscription->options.heard(subscription->options.context, blob_view(message), is_push);
}

static void on_finished(void *peer, struct stream *stream)
{
    (void)stream;
    lose(peer, NULL);
}

static void on_closed(void *peer, struct stream *stream, const struct error *error)
{
    (void)stream, (void)error;
    ((struct asked_peer *)peer)->stream = NULL;
    lose(peer, NULL);
}

static void on_connected(void *context, const struct error *error)
{
    static const char *const protocols[] = { NAMES_PROTOCOL, NULL };
    static const struct stream_events events = {
        .message = on_message,
        .finished = on_finished,
        .closed = on_closed,
        .max_message_bytes = IPNS_MAX_RECORD_BYTES,
    };
    struct asked_peer *peer = context;
    const struct name_subscription_options *options = &peer->subscription->options;
    const struct peer_info *info = host_peer(options->host, &peer->contact.id);
    peer->dial = NULL;
    if (error == NULL && info != NULL && (!info->identified || speaks_names(info)))
        peer->stream = stream_open(options->host, &peer->contact.id, protocols, &events, peer);
    if (peer->stream == NULL) {
        lose(peer, error);
        return;
    }
    struct buffer request = { 0 };
    buffer_append_prefixed(&request, peer_id_bytes(&options->name));
    stream_write(peer->stream, buffer_view(&request));
    buffer_fini(&request);
}

static void ask(struct asked_peer *peer)
{
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const size_t count = contact_addresses(&peer->contact, addresses);
    peer->is_awaited = true;
    timer_start(&peer->timer, count > 0 ? NAMED_TIMEOUT_MS : CONNECTED_TIMEOUT_MS);
    peer->dial = host_dial(peer->subscription->options.host, &peer->contact.id, addresses, count,
                           peer->contact.reach, on_connected, peer);
    dial_use_proxies(peer->dial, peer->subscription->options.proxies);
}

static void on_timer(struct timer *timer)
{
    struct asked_peer *peer = CONTAINER_OF(timer, struct asked_peer, timer);
    struct error error;
    error_set(&error, STATUS_NOT_FOUND, "%s: did not answer in time",
              peer_id_format(&peer->contact.id).text);
    if (peer->is_awaited)
        lose(peer, &error);
    else
        ask(peer);
}

static struct asked_peer *find_peer(const struct name_subscription *subscription,
                                    const struct peer_id *id)
{
    LIST_EACH (struct asked_peer, peer, &subscription->peers, link) {
        if (peer_id_equal(&peer->contact.id, id))
            return peer;
    }
    return NULL;
}

static struct asked_peer *add_peer(struct name_subscription *subscription,
                                   const struct contact *contact)
{
    struct asked_peer *peer = NEW(struct asked_peer);
    peer->subscription = subscription;
    peer->contact = *contact;
    subscription->unnamed += contact->length == 0;
    timer_init(&peer->timer, subscription->options.runtime, on_timer);
    list_append(&subscription->peers, &peer->link);
    host_keep(subscription->options.host, &contact->id);
    return peer;
}

static void on_identified(struct host_observer *observer, const struct peer_info *info)
{
    struct name_subscription *subscription =
        CONTAINER_OF(observer, struct name_subscription, observer);
    if (!speaks_names(info))
        return;
    struct asked_peer *peer = find_peer(subscription, &info->id);
    if (peer == NULL && subscription->options.asks_connected &&
        subscription->unnamed < MAX_UNNAMED_PEERS)
        peer =
            add_peer(subscription, &(struct contact){ .id = info->id, .reach = REACH_PUBLIC_ONLY });
    if (peer != NULL && peer->dial == NULL && peer->stream == NULL)
        ask(peer);
}

static void ask_named(struct name_subscription *subscription, const struct peer_id *id,
                      const struct multiaddr *address)
{
    struct contact contact = { .id = *id, .reach = REACH_ANYWHERE };
    contact_add_address(&contact, address);
    if (contact.length == 0 || peer_id_equal(id, host_id(subscription->options.host)))
        return;
    struct asked_peer *known = find_peer(subscription, id);
    if (known != NULL) {
        contact_merge(&contact, &known->contact);
        peer_free(known);
    }
    ask(add_peer(subscription, &contact));
}

static void on_ids_found(void *context, const struct multiaddr *address, const struct peer_id *ids,
                         size_t count, const struct error *error)
{
    struct name_subscription *subscription = context;
    for (size_t i = 0; i < count; i++)
        ask_named(subscription, &ids[i], address);
    if (error != NULL)
        subscription->failure = *error;
    subscription->options.heard(subscription->options.context, view_of(NULL, 0), false);
}

struct name_subscription *name_subscribe(const struct name_subscription_options *options)
{
    struct name_subscription *subscription = NEW(struct name_subscription);
    subscription->options = *options;
    subscription->observer.identified = on_identified;
    for (size_t i = 0; i < options->peers->count; i++) {
        struct multiaddr address;
        struct peer_id id;
        struct error ignored;
        if (!multiaddr_parse(view_of_string(options->peers->items[i]), &address, &ignored))
            continue;
        if (multiaddr_take_peer(&address, &id))
            ask_named(subscription, &id, &address);
        else if (multiaddr_is_dnsaddr(&address))
            dnsaddr_find_peers(&subscription->id_searches, host_dns(options->host), &address,
                               on_ids_found, subscription);
    }
    for (const struct peer_info *info = NULL; (info = host_next_peer(options->host, info)) != NULL;)
        on_identified(&subscription->observer, info);
    if (options->lasts)
        host_observe(options->host, &subscription->observer);
    return subscription;
}

void name_subscription_free(struct name_subscription *subscription)
{
    if (subscription == NULL)
        return;
    dnsaddr_cancel_all(&subscription->id_searches);
    list_remove(&subscription->observer.link);
    LIST_EACH (struct asked_peer, peer, &subscription->peers, link)
        peer_free(peer);
    free(subscription);
}

struct name_subscription_status
name_subscription_status(const struct name_subscription *subscription)
{
    if (subscription == NULL)
        return (struct name_subscription_status){ 0 };
    struct name_subscription_status status = {
        .awaited = subscription->id_searches.count,
        .answered = subscription->answered,
        .failure = subscription->failure.status != STATUS_OK ? &subscription->failure : NULL,
    };
    LIST_EACH (struct asked_peer, peer, &subscription->peers, link)
        status.awaited += peer->is_awaited;
    return status;
}
