#include "exchange/p2p/nat/relay_service.h"

#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/host/host_state.h"
#include "exchange/p2p/host/peer_call.h"
#include "exchange/p2p/transport/circuit_message.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

enum {
    REQUEST_TIMEOUT_MS = 10000,
    MAX_LISTED_ADDRESSES = 8, // so that a reservation fits in a message
    // A circuit holds at most a window each way. Only a few get the large one.
    MAX_WIDE_CIRCUITS = 8,
};

struct relay_service {
    struct host *host;
    struct peer_id *allowed;
    size_t allowed_count;
    bool allows_all;
    struct protocol_handler handler;
    struct host_observer observer;
    struct list slots;
    struct list requests, circuits; // both of struct circuit
    uint64_t relayed_bytes;
};

struct relay_slot {
    struct link link;
    struct relay_service *service;
    struct peer_id id;
    struct multiaddr address;
    struct timer expiry;
};

struct circuit_end {
    struct circuit *circuit;
    struct peer_id id;
    struct stream *stream;
    uint64_t bytes_left; // that it may send
    size_t unconsumed;   // sent by it, and still queued for the other end
};

// Every hop stream is one of these; a CONNECT gives it a target.
struct circuit {
    struct link link;
    struct relay_service *service;
    struct circuit_end source, target;
    struct peer_call stop;
    struct timer deadline;
    bool is_limited, is_wide;
};

static bool is_allowed(const struct relay_service *service, const struct peer_id *id)
{
    for (size_t i = 0; i < service->allowed_count; i++)
        if (peer_id_equal(&service->allowed[i], id))
            return true;
    return service->allows_all;
}

static struct circuit_message message_with_limit(enum circuit_type type, bool is_limited)
{
    return (struct circuit_message){ .type = type,
                                     .status = CIRCUIT_OK,
                                     .is_limited = is_limited,
                                     .limit_seconds = RELAY_LIMIT_S,
                                     .limit_bytes = RELAY_LIMIT_BYTES };
}

static struct relay_slot *find_slot(const struct relay_service *service, const struct peer_id *id)
{
    LIST_EACH (struct relay_slot, slot, &service->slots, link)
        if (peer_id_equal(&slot->id, id))
            return slot;
    return NULL;
}

static void slot_free(struct relay_slot *slot)
{
    host_unkeep(slot->service->host, &slot->id);
    timer_stop(&slot->expiry);
    list_remove(&slot->link);
    free(slot);
}

static void on_expired(struct timer *timer)
{
    slot_free(CONTAINER_OF(timer, struct relay_slot, expiry));
}

static void on_disconnected(struct host_observer *observer, const struct peer_id *id,
                            const struct error *why)
{
    (void)why;
    struct relay_slot *slot = find_slot(CONTAINER_OF(observer, struct relay_service, observer), id);
    if (slot != NULL)
        slot_free(slot);
}

// NULL if there is no room. Strangers cannot crowd out a peer that the operator has named.
static struct relay_slot *add_slot(struct relay_service *service, const struct stream *stream)
{
    const struct multiaddr *address = stream_remote(stream);
    size_t from_there = 0;
    LIST_EACH (struct relay_slot, slot, &service->slots, link)
        from_there += multiaddr_has_same_origin(&slot->address, address);
    const bool is_full =
        service->slots.count >= RELAY_MAX_RESERVATIONS ||
        (multiaddr_scope(address) == IP_PUBLIC && from_there >= RELAY_MAX_RESERVATIONS_PER_IP);
    if (is_full && (service->allows_all || !is_allowed(service, stream_peer(stream))))
        return NULL;
    struct relay_slot *slot = NEW(struct relay_slot);
    *slot =
        (struct relay_slot){ .service = service, .id = *stream_peer(stream), .address = *address };
    timer_init(&slot->expiry, host_runtime(service->host), on_expired);
    list_append(&service->slots, &slot->link);
    host_keep(service->host, &slot->id);
    return slot;
}

// `end_stream` is stream_release to let what is queued leave, or stream_reset.
static void circuit_free(struct circuit *circuit, void (*end_stream)(struct stream *stream))
{
    if (circuit->source.stream != NULL)
        end_stream(circuit->source.stream);
    if (circuit->target.stream != NULL)
        end_stream(circuit->target.stream);
    peer_call_end(&circuit->stop);
    timer_stop(&circuit->deadline);
    list_remove(&circuit->link);
    free(circuit);
}

static void reply(struct circuit *circuit, const struct circuit_message *message)
{
    struct buffer encoded = { 0 };
    circuit_message_encode(CIRCUIT_HOP, message, &encoded);
    stream_write(circuit->source.stream, buffer_view(&encoded));
    buffer_fini(&encoded);
}

static void refuse(struct circuit *circuit, enum circuit_status status)
{
    reply(circuit, &(struct circuit_message){ .type = CIRCUIT_STATUS, .status = status });
    circuit_free(circuit, stream_release);
}

static void reserve(struct circuit *request)
{
    struct relay_service *service = request->service;
    struct relay_slot *slot = find_slot(service, &request->source.id);
    if (slot == NULL)
        slot = add_slot(service, request->source.stream);
    if (slot == NULL) {
        refuse(request, CIRCUIT_RESERVATION_REFUSED);
        return;
    }
    timer_start(&slot->expiry, (uint64_t)RELAY_RESERVATION_S * 1000);
    struct circuit_message granted =
        message_with_limit(CIRCUIT_STATUS, !is_allowed(service, &slot->id));
    granted.expire = (uint64_t)time(NULL) + RELAY_RESERVATION_S;
    struct multiaddr own[PEER_MAX_ADDRESSES];
    const size_t count = host_addresses(service->host, own, COUNT_OF(own));
    for (size_t i = 0; i < count && granted.address_count < MAX_LISTED_ADDRESSES; i++)
        if (multiaddr_scope(&own[i]) == IP_PUBLIC && !multiaddr_is_relayed(&own[i]) &&
            multiaddr_add_peer(&own[i], host_id(service->host)))
            granted.addresses[granted.address_count++] = multiaddr_bytes(&own[i]);
    struct buffer voucher = { 0 };
    circuit_voucher_encode(&service->host->identity, &slot->id, granted.expire, &voucher);
    granted.voucher = buffer_view(&voucher);
    reply(request, &granted);
    buffer_fini(&voucher);
    circuit_free(request, stream_release);
}

static struct circuit_end *other_end(const struct circuit_end *end)
{
    return end == &end->circuit->source ? &end->circuit->target : &end->circuit->source;
}

static void on_data(void *context, struct stream *stream, struct view bytes)
{
    (void)stream;
    struct circuit_end *end = context;
    const size_t allowed = MIN(bytes.length, end->bytes_left);
    end->bytes_left -= allowed;
    end->unconsumed += allowed;
    end->circuit->service->relayed_bytes += allowed;
    stream_write(other_end(end)->stream, view_of(bytes.data, allowed));
    if (allowed < bytes.length)
        circuit_free(end->circuit, stream_release);
}

// The sender gets window only for what the receiver has taken.
static void on_drained(void *context, struct stream *stream)
{
    struct circuit_end *sender = other_end(context);
    const size_t queued = MIN(stream_queued_bytes(stream), sender->unconsumed);
    stream_consume(sender->stream, sender->unconsumed - queued);
    sender->unconsumed = queued;
}

static void on_finished(void *end, struct stream *stream)
{
    (void)stream;
    stream_finish(other_end(end)->stream);
}

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream;
    struct circuit_end *end = context;
    end->stream = NULL;
    circuit_free(end->circuit, error == NULL ? stream_release : stream_reset);
}

static void join_ends(struct circuit *circuit)
{
    // clang-format off
    static const struct stream_events events[] = {
        { .data = on_data, .finished = on_finished, .drained = on_drained, .closed = on_closed,
          .bulk_outbound = true },
        { .data = on_data, .finished = on_finished, .drained = on_drained, .closed = on_closed,
          .bulk_outbound = true, .bulk_inbound = true },
    };
    // clang-format on
    size_t wide = 0;
    LIST_EACH (struct circuit, each, &circuit->service->circuits, link)
        wide += each->is_wide;
    circuit->is_wide = !circuit->is_limited && wide < MAX_WIDE_CIRCUITS;
    circuit->source.bytes_left = circuit->is_limited ? RELAY_LIMIT_BYTES : UINT64_MAX;
    circuit->target.bytes_left = circuit->source.bytes_left;
    stream_attach(circuit->source.stream, &events[circuit->is_wide], &circuit->source);
    stream_attach(circuit->target.stream, &events[circuit->is_wide], &circuit->target);
    if (circuit->is_limited)
        timer_start(&circuit->deadline, (uint64_t)RELAY_LIMIT_S * 1000);
}

static void on_stop_failed(struct peer_call *call, const char *why)
{
    (void)why;
    refuse(CONTAINER_OF(call, struct circuit, stop), CIRCUIT_CONNECTION_FAILED);
}

static void on_stop_replied(struct peer_call *call, struct view message)
{
    struct circuit *circuit = CONTAINER_OF(call, struct circuit, stop);
    struct circuit_message answer;
    if (circuit_reply_decode(CIRCUIT_STOP, message, &answer) != NULL ||
        stream_is_relayed(call->stream)) {
        refuse(circuit, CIRCUIT_CONNECTION_FAILED);
        return;
    }
    circuit->target.stream = peer_call_take_stream(call);
    const struct circuit_message agreed = message_with_limit(CIRCUIT_STATUS, circuit->is_limited);
    reply(circuit, &agreed);
    join_ends(circuit);
}

// Limited circuits are counted apart, so that strangers cannot crowd out the allowed peers.
static bool has_room(const struct circuit *wanted)
{
    size_t in_all = 0, of_source = 0, of_target = 0;
    LIST_EACH (struct circuit, circuit, &wanted->service->circuits, link) {
        if (circuit->is_limited != wanted->is_limited)
            continue;
        in_all++;
        of_source += peer_id_equal(&circuit->source.id, &wanted->source.id);
        of_target += peer_id_equal(&circuit->target.id, &wanted->target.id);
    }
    return in_all < RELAY_MAX_CIRCUITS && MAX(of_source, of_target) < RELAY_MAX_CIRCUITS_PER_PEER;
}

static void connect_to(struct circuit *circuit, const struct peer_id *target)
{
    static const struct peer_call_kind stop = {
        { STOP_PROTOCOL }, REQUEST_TIMEOUT_MS, on_stop_replied, on_stop_failed
    };
    struct relay_service *service = circuit->service;
    circuit->target = (struct circuit_end){ .circuit = circuit, .id = *target };
    circuit->is_limited = !is_allowed(service, target) && !is_allowed(service, &circuit->source.id);
    if (find_slot(service, target) == NULL) {
        refuse(circuit, CIRCUIT_NO_RESERVATION);
    } else if (!has_room(circuit)) {
        refuse(circuit, CIRCUIT_OVER_LIMIT);
    } else {
        struct circuit_message request = message_with_limit(CIRCUIT_CONNECT, circuit->is_limited);
        request.peer = circuit->source.id;
        circuit_message_encode(CIRCUIT_STOP, &request, &circuit->stop.request);
        peer_call_start(&circuit->stop, &stop, service->host, target, (struct peer_route){ 0 });
        list_append(&service->circuits, &circuit->link);
        timer_stop(&circuit->deadline);
    }
}

static void on_request(void *context, struct stream *stream, struct blob *bytes)
{
    struct circuit *circuit = ((struct circuit_end *)context)->circuit;
    struct circuit_message request;
    if (!circuit_message_decode(CIRCUIT_HOP, blob_view(bytes), &request))
        refuse(circuit, CIRCUIT_MALFORMED);
    else if (stream_is_relayed(stream))
        refuse(circuit, CIRCUIT_DENIED);
    else if (request.type == CIRCUIT_STATUS || circuit->target.circuit != NULL)
        refuse(circuit, CIRCUIT_UNEXPECTED);
    else if (request.type == CIRCUIT_RESERVE)
        reserve(circuit);
    else
        connect_to(circuit, &request.peer);
}

// Nothing could follow, so there is nothing to carry.
static void on_finished_early(void *end, struct stream *stream)
{
    (void)stream;
    refuse(((struct circuit_end *)end)->circuit, CIRCUIT_UNEXPECTED);
}

static void on_deadline(struct timer *timer)
{
    circuit_free(CONTAINER_OF(timer, struct circuit, deadline), stream_reset);
}

static void accept_hop(struct protocol_handler *handler, struct stream *stream)
{
    static const struct stream_events events = {
        .message = on_request,
        .finished = on_finished_early,
        .closed = on_closed,
        .max_message_bytes = CIRCUIT_MAX_MESSAGE_BYTES,
    };
    struct circuit *circuit = NEW(struct circuit);
    circuit->service = CONTAINER_OF(handler, struct relay_service, handler);
    circuit->source =
        (struct circuit_end){ .circuit = circuit, .id = *stream_peer(stream), .stream = stream };
    list_append(&circuit->service->requests, &circuit->link);
    timer_init(&circuit->deadline, host_runtime(circuit->service->host), on_deadline);
    timer_start(&circuit->deadline, REQUEST_TIMEOUT_MS);
    stream_attach(stream, &events, &circuit->source);
}

struct relay_service *relay_service_new(struct host *host, const struct peer_id *allowed,
                                        size_t allowed_count, bool allows_all)
{
    struct relay_service *service = NEW(struct relay_service);
    *service = (struct relay_service){
        .host = host,
        .allowed = memory_zeroed(allowed_count + 1, sizeof *allowed),
        .allowed_count = allowed_count,
        .allows_all = allows_all,
        .handler = { .protocol = HOP_PROTOCOL,
                     .accept = accept_hop,
                     .max_streams_per_peer = 4 * RELAY_MAX_CIRCUITS_PER_PEER },
        .observer.disconnected = on_disconnected,
    };
    for (size_t i = 0; i < allowed_count; i++)
        service->allowed[i] = allowed[i];
    host_handle(host, &service->handler);
    host_observe(host, &service->observer);
    return service;
}

void relay_service_free(struct relay_service *service)
{
    list_remove(&service->handler.link);
    list_remove(&service->observer.link);
    LIST_EACH (struct circuit, circuit, &service->requests, link)
        circuit_free(circuit, stream_reset);
    LIST_EACH (struct circuit, circuit, &service->circuits, link)
        circuit_free(circuit, stream_reset);
    LIST_EACH (struct relay_slot, slot, &service->slots, link)
        slot_free(slot);
    free(service->allowed);
    free(service);
}

struct relay_service_stats relay_service_stats(const struct relay_service *service)
{
    return (struct relay_service_stats){ service->slots.count, service->circuits.count,
                                         service->relayed_bytes };
}
