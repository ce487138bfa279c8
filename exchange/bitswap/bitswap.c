// The engine's transport over libp2p. Bitswap streams are one-way: we read any number that a peer
// opens (Kubo opens one for each message), and write to one of our own for each lane.
#include "exchange/bitswap/bitswap.h"

#include "exchange/bitswap/engine.h"
#include "runtime/base/log.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STREAMS_PER_PEER = 256, REACH_COUNT = REACH_ANYWHERE + 1 };

// In the order of enum bitswap_version; the last is an older name for 1.0.0.
static const char *const protocols[] = { "/ipfs/bitswap/1.2.0", "/ipfs/bitswap/1.1.0",
                                         "/ipfs/bitswap/1.0.0", "/ipfs/bitswap", NULL };

struct acceptor {
    struct protocol_handler handler;
    struct bitswap *bitswap;
};

struct bitswap {
    struct engine engine;
    struct host *host;
    struct host_observer observer;
    struct acceptor acceptors[COUNT_OF(protocols) - 1];
    struct table remotes;
    struct list inlets;
};

struct inlet {
    struct link link;
    struct bitswap *bitswap;
    struct stream *stream;
    struct peer_id peer;
    bool awaits_first_message;
};

struct outlet {
    struct remote *remote;
    struct stream *stream;
    bool is_agreed;
};

// The addresses that share a reach, and the dial to them.
struct route {
    struct remote *remote;
    struct multiaddr *addresses;
    size_t count;
    struct dial *dial;
};

struct remote {
    struct partner partner;
    struct table_entry entry;
    struct peer_id id;
    struct outlet outlets[LANE_COUNT];
    struct route routes[REACH_COUNT];
    bool is_kept;
};

static struct remote *remote_of(const struct partner *partner)
{
    return CONTAINER_OF(partner, struct remote, partner);
}

static struct bitswap *bitswap_of(const struct partner *partner)
{
    return CONTAINER_OF(partner->engine, struct bitswap, engine);
}

static struct remote *remote_find(const struct bitswap *bitswap, const struct peer_id *id)
{
    return TABLE_FIND(&bitswap->remotes, peer_id_bytes(id), struct remote, entry);
}

static struct remote *remote_for(struct bitswap *bitswap, const struct peer_id *id)
{
    struct remote *remote = remote_find(bitswap, id);
    if (remote != NULL)
        return remote;
    remote = NEW(struct remote);
    remote->id = *id;
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        remote->outlets[lane].remote = remote;
    partner_init(&remote->partner, &bitswap->engine);
    table_add(&bitswap->remotes, &remote->entry, peer_id_bytes(&remote->id));
    if (host_peer(bitswap->host, id) != NULL)
        partner_connected(&remote->partner);
    return remote;
}

static void remote_free(struct remote *remote)
{
    table_remove(&bitswap_of(&remote->partner)->remotes, &remote->entry);
    partner_fini(&remote->partner);
    free(remote);
}

static enum bitswap_version version_of(const struct stream *stream)
{
    enum bitswap_version version = BITSWAP_1_2;
    while (version < BITSWAP_1_0 && strcmp(stream_protocol(stream), protocols[version]) != 0)
        version++;
    return version;
}

static void on_outlet_opened(void *context, struct stream *stream)
{
    struct outlet *outlet = context;
    outlet->is_agreed = true;
    partner_speaks(&outlet->remote->partner, version_of(stream));
}

static void on_outlet_drained(void *context, struct stream *stream)
{
    (void)stream;
    struct outlet *outlet = context;
    partner_lane_drained(&outlet->remote->partner, (enum lane)(outlet - outlet->remote->outlets));
}

static bool disclaims_bitswap(const struct remote *remote)
{
    const struct peer_info *info = host_peer(bitswap_of(&remote->partner)->host, &remote->id);
    if (info == NULL || !info->identified)
        return false;
    for (const char *const *protocol = protocols; *protocol != NULL; protocol++) {
        if (string_list_contains(&info->protocols, *protocol))
            return false;
    }
    return true;
}

// What a reset loses is asked for again, by our scheduler or by theirs.
static void on_outlet_closed(void *context, struct stream *stream, const struct error *error)
{
    struct outlet *outlet = context;
    outlet->stream = NULL;
    on_outlet_drained(outlet, stream);
    if (!outlet->is_agreed && error != NULL) {
        struct error reason = *error;
        error_prefix(&reason, "open a Bitswap stream");
        if (disclaims_bitswap(outlet->remote))
            partner_unfit(&outlet->remote->partner, reason.message);
        else
            partner_unreachable(&outlet->remote->partner, reason.message);
    }
}

static void write_lane(struct partner *partner, enum lane lane, struct view bytes,
                       struct blob *owner_or_null)
{
    static const struct stream_events events[LANE_COUNT] = {
        [LANE_CONTROL] = { .opened = on_outlet_opened,
                           .drained = on_outlet_drained,
                           .closed = on_outlet_closed },
        [LANE_BLOCKS] = { .opened = on_outlet_opened,
                          .drained = on_outlet_drained,
                          .closed = on_outlet_closed,
                          .bulk_outbound = true },
    };
    struct remote *remote = remote_of(partner);
    struct outlet *outlet = &remote->outlets[lane];
    if (outlet->stream == NULL) {
        outlet->is_agreed = false;
        outlet->stream = stream_open(bitswap_of(partner)->host, &remote->id,
                                     protocols + partner->version, &events[lane], outlet);
    }
    if (outlet->stream != NULL && owner_or_null != NULL)
        stream_write_shared(outlet->stream, bytes, owner_or_null);
    else if (outlet->stream != NULL)
        stream_write(outlet->stream, bytes);
}

static size_t lane_queued_bytes(const struct partner *partner, enum lane lane)
{
    const struct stream *stream = remote_of(partner)->outlets[lane].stream;
    return stream != NULL ? stream_queued_bytes(stream) : 0;
}

static void close_lane(struct partner *partner, enum lane lane)
{
    struct outlet *outlet = &remote_of(partner)->outlets[lane];
    if (lane_queued_bytes(partner, lane) > 0)
        stream_reset(outlet->stream);
    else if (outlet->stream != NULL)
        stream_release(outlet->stream);
    outlet->stream = NULL;
}

static void on_dialled(void *context, const struct error *error)
{
    struct route *route = context;
    struct remote *remote = route->remote;
    route->dial = NULL;
    if (error == NULL)
        partner_connected(&remote->partner);
    else if (remote->routes[REACH_PUBLIC_ONLY].dial == NULL &&
             remote->routes[REACH_ANYWHERE].dial == NULL)
        partner_unreachable(&remote->partner, error->message);
}

static void dial(struct partner *partner)
{
    struct remote *remote = remote_of(partner);
    for (size_t reach = 0; reach < REACH_COUNT; reach++) {
        struct route *route = &remote->routes[reach];
        // With no address at all, a dial still tells whether the peer is connected.
        const bool is_only_hope =
            reach == REACH_PUBLIC_ONLY && remote->routes[REACH_ANYWHERE].count == 0;
        route->remote = remote;
        if (route->dial == NULL && (route->count > 0 || is_only_hope))
            route->dial = host_dial(bitswap_of(partner)->host, &remote->id, route->addresses,
                                    route->count, (enum reach)reach, on_dialled, route);
    }
}

static uint64_t received_bytes(const struct partner *partner)
{
    const struct peer_info *info = host_peer(bitswap_of(partner)->host, &remote_of(partner)->id);
    return info != NULL ? info->bytes_received : 0;
}

static void ban(struct partner *partner, const char *reason)
{
    host_ban(bitswap_of(partner)->host, &remote_of(partner)->id, SOURCE_BAN_MS, reason);
}

static void hang_up(struct partner *partner, const char *reason)
{
    const struct remote *remote = remote_of(partner);
    if (remote->routes[REACH_PUBLIC_ONLY].count + remote->routes[REACH_ANYWHERE].count > 0)
        host_disconnect(bitswap_of(partner)->host, &remote->id, reason);
}

static void let_go(struct partner *partner)
{
    struct remote *remote = remote_of(partner);
    for (struct route *route = remote->routes; route < remote->routes + REACH_COUNT; route++) {
        if (route->dial != NULL)
            dial_cancel(route->dial);
        free(route->addresses);
        *route = (struct route){ 0 };
    }
    if (remote->is_kept)
        host_unkeep(bitswap_of(partner)->host, &remote->id);
    remote->is_kept = false;
    if (!partner->is_connected)
        remote_free(remote);
}

static void route_add(struct route *route, const struct multiaddr *address)
{
    for (size_t i = 0; i < route->count; i++) {
        if (view_equal(multiaddr_bytes(&route->addresses[i]), multiaddr_bytes(address)))
            return;
    }
    if (route->count == PEER_MAX_ADDRESSES)
        memmove(route->addresses, route->addresses + 1, --route->count * sizeof *address);
    route->addresses = memory_resize(route->addresses, route->count + 1, sizeof *address);
    route->addresses[route->count++] = *address;
}

struct source *bitswap_source(struct bitswap *bitswap, const struct peer_id *id,
                              const struct multiaddr *addresses, size_t address_count,
                              enum reach reach)
{
    struct remote *remote = remote_for(bitswap, id);
    for (size_t i = 0; i < address_count; i++)
        route_add(&remote->routes[reach], &addresses[i]);
    if (!remote->is_kept)
        host_keep(bitswap->host, id);
    remote->is_kept = true;
    char name[SOURCE_NAME_BYTES];
    snprintf(name, sizeof name, "peer %s", peer_id_format(id).text);
    return partner_source(&remote->partner, name);
}

static void end_first_message(struct inlet *inlet)
{
    struct remote *remote =
        inlet->awaits_first_message ? remote_find(inlet->bitswap, &inlet->peer) : NULL;
    if (remote != NULL)
        partner_message_ended(&remote->partner);
    inlet->awaits_first_message = false;
}

static void on_inlet_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream;
    (void)error;
    struct inlet *inlet = context;
    end_first_message(inlet);
    list_remove(&inlet->link);
    free(inlet);
}

static void reset_inlet(struct inlet *inlet)
{
    stream_reset(inlet->stream);
    on_inlet_closed(inlet, NULL, NULL);
}

static void on_inlet_message(void *context, struct stream *stream, struct blob *message)
{
    struct inlet *inlet = context;
    struct remote *remote = remote_for(inlet->bitswap, stream_peer(stream));
    end_first_message(inlet);
    partner_speaks(&remote->partner, version_of(stream));
    if (!partner_receive(&remote->partner, message)) {
        log_debug("peer %s sent a malformed Bitswap message", peer_id_format(&remote->id).text);
        reset_inlet(inlet);
    }
}

static void on_inlet_finished(void *context, struct stream *stream)
{
    stream_release(stream);
    on_inlet_closed(context, NULL, NULL);
}

// Taken at its word: a peer that lies about this holds up only its own blocks.
static bool runs_blockfetch(const struct host *host, const struct peer_id *id)
{
    return view_starts_with(view_of_string(host_peer(host, id)->agent),
                            view_of_string(HOST_AGENT_PREFIX));
}

static void accept_inlet(struct protocol_handler *handler, struct stream *stream)
{
    static const struct stream_events events = { .message = on_inlet_message,
                                                 .finished = on_inlet_finished,
                                                 .closed = on_inlet_closed,
                                                 .max_message_bytes = BITSWAP_MAX_MESSAGE_BYTES,
                                                 .bulk_inbound = true };
    struct inlet *inlet = NEW(struct inlet);
    inlet->bitswap = CONTAINER_OF(handler, struct acceptor, handler)->bitswap;
    inlet->stream = stream;
    inlet->peer = *stream_peer(stream);
    inlet->awaits_first_message = true;
    partner_message_begun(&remote_for(inlet->bitswap, &inlet->peer)->partner,
                          runs_blockfetch(inlet->bitswap->host, &inlet->peer));
    list_append(&inlet->bitswap->inlets, &inlet->link);
    stream_attach(stream, &events, inlet);
}

static void on_connected(struct host_observer *observer, const struct peer_info *peer)
{
    struct remote *remote =
        remote_find(CONTAINER_OF(observer, struct bitswap, observer), &peer->id);
    if (remote != NULL)
        partner_connected(&remote->partner);
}

static void on_disconnected(struct host_observer *observer, const struct peer_id *id,
                            const struct error *why)
{
    struct remote *remote = remote_find(CONTAINER_OF(observer, struct bitswap, observer), id);
    if (remote != NULL)
        partner_disconnected(&remote->partner, why->message);
}

static enum store_result stat_stored(void *store, struct task *task, const struct cid *cid,
                                     struct store_entry *entry)
{
    return store_stat(store, task, cid, entry);
}

static enum store_result get_stored(void *store, struct task *task, const struct cid *cid,
                                    struct block **block, struct store_op **op)
{
    return store_get(store, task, cid, block, op);
}

struct bitswap *bitswap_new(struct runtime *runtime, struct host *host,
                            struct store *served_or_null)
{
    static const struct engine_transport transport = { .dial = dial,
                                                       .write = write_lane,
                                                       .queued_bytes = lane_queued_bytes,
                                                       .close = close_lane,
                                                       .received_bytes = received_bytes,
                                                       .ban = ban,
                                                       .let_go = let_go,
                                                       .hang_up = hang_up };
    struct engine_shelf shelf = { 0 };
    if (served_or_null != NULL)
        shelf = (struct engine_shelf){ stat_stored, get_stored, served_or_null };
    struct bitswap *bitswap = NEW(struct bitswap);
    engine_init(&bitswap->engine, runtime, &transport, shelf);
    bitswap->host = host;
    bitswap->observer.connected = on_connected;
    bitswap->observer.disconnected = on_disconnected;
    host_observe(host, &bitswap->observer);
    for (size_t i = 0; i < COUNT_OF(bitswap->acceptors); i++) {
        bitswap->acceptors[i] = (struct acceptor){
            .handler = { .protocol = protocols[i],
                         .accept = accept_inlet,
                         .max_streams_per_peer = MAX_STREAMS_PER_PEER },
            .bitswap = bitswap,
        };
        host_handle(host, &bitswap->acceptors[i].handler);
    }
    return bitswap;
}

void bitswap_close(struct bitswap *bitswap)
{
    list_remove(&bitswap->observer.link);
    for (size_t i = 0; i < COUNT_OF(bitswap->acceptors); i++)
        list_remove(&bitswap->acceptors[i].handler.link);
    LIST_EACH (struct inlet, inlet, &bitswap->inlets, link)
        reset_inlet(inlet);
    TABLE_EACH (struct remote, remote, &bitswap->remotes, entry) {
        assert(!partner_is_source(&remote->partner));
        remote_free(remote);
    }
    engine_fini(&bitswap->engine);
    free(bitswap);
}

void bitswap_block_added(struct bitswap *bitswap, struct block *block)
{
    engine_block_added(&bitswap->engine, block);
}

struct bitswap_stats bitswap_stats(const struct bitswap *bitswap, const struct peer_id *id_or_null)
{
    if (id_or_null == NULL)
        return engine_stats(&bitswap->engine, NULL);
    const struct remote *remote = remote_find(bitswap, id_or_null);
    return remote != NULL ? engine_stats(&bitswap->engine, &remote->partner)
                          : (struct bitswap_stats){ 0 };
}
