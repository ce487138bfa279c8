#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/host/peer_call.h"
#include "exchange/p2p/nat/autonat.h"
#include "exchange/p2p/nat/autonat.pb.h"
#include "exchange/p2p/nat/autonat_request.h"
#include "runtime/base/protobuf.h"

#include <pb_encode.h>
#include <stdlib.h>

enum {
    MINUTE_MS = 60000,
    TIMEOUT_MS = 5000, // for the request to come, for the dial, and for the dial-back
    MAX_STREAMS_PER_PEER = 4,
    RESPONSE_1 = 1,
};

enum check_outcome {
    OUTCOME_OK,
    OUTCOME_DIAL_FAILED,
    OUTCOME_UNTOLD,
    OUTCOME_REFUSED,
    OUTCOME_BUSY
};

struct autonat_handler {
    struct protocol_handler handler;
    struct autonat_service *service;
    enum autonat_version version;
};

struct autonat_service {
    struct host *host;
    struct autonat_handler handlers[2];
    struct list checks;
    struct {
        struct multiaddr from;
        uint64_t counts_until_ms;
    } recent[AUTONAT_REQUESTS_PER_MINUTE];
    size_t served;
};

struct dial_check {
    struct link link;
    const struct autonat_handler *handler;
    struct stream *stream;
    struct timer deadline;
    struct autonat_request request;
    // Has another id and port, so that neither the asker nor its NAT takes it for us.
    struct host *dialler;
    struct dial *dial;
    struct peer_call dial_back;
};

static void check_free(struct dial_check *check)
{
    if (check->stream != NULL)
        stream_release(check->stream);
    if (check->dial != NULL)
        dial_cancel(check->dial);
    peer_call_end(&check->dial_back);
    if (check->dialler != NULL)
        host_close(check->dialler);
    timer_stop(&check->deadline);
    list_remove(&check->link);
    free(check);
}

static void encode_1(const struct dial_check *check, enum check_outcome outcome, struct buffer *out)
{
    const struct peer_info *peer =
        outcome == OUTCOME_OK ? host_peer(check->dialler, stream_peer(check->stream)) : NULL;
    const struct view address = peer != NULL ? multiaddr_bytes(&peer->address) : view_of(NULL, 0);
    const uint32_t status = outcome == OUTCOME_OK            ? 0
                            : outcome == OUTCOME_DIAL_FAILED ? AUTONAT_DIAL_FAILED
                                                             : AUTONAT_REFUSED;
    struct buffer response = { 0 };
    protobuf_encode(wire_response_1_fields,
                    &(wire_response_1){ true, status, protobuf_from(&address) }, 0, &response);
    const struct view bytes = buffer_view(&response);
    protobuf_encode(wire_autonat_1_fields,
                    &(wire_autonat_1){ true, RESPONSE_1, .response = protobuf_from(&bytes) },
                    PB_ENCODE_DELIMITED, out);
    buffer_fini(&response);
}

static void encode_2(const struct dial_check *check, enum check_outcome outcome, struct buffer *out)
{
    static const uint32_t statuses[][2] = {
        [OUTCOME_OK] = { AUTONAT_OK, AUTONAT_DIAL_OK },
        [OUTCOME_DIAL_FAILED] = { AUTONAT_OK, AUTONAT_DIAL_FAILED },
        [OUTCOME_UNTOLD] = { AUTONAT_OK, AUTONAT_DIAL_BACK_FAILED },
        [OUTCOME_REFUSED] = { AUTONAT_REFUSED },
        [OUTCOME_BUSY] = { AUTONAT_REJECTED },
    };
    const wire_autonat message = {
        .has_response = true,
        .response = { true, statuses[outcome][0], true, check->request.index, true,
                      statuses[outcome][1] },
    };
    protobuf_encode(wire_autonat_fields, &message, PB_ENCODE_DELIMITED, out);
}

static void respond(struct dial_check *check, enum check_outcome outcome)
{
    struct buffer encoded = { 0 };
    (check->handler->version == AUTONAT_1 ? encode_1 : encode_2)(check, outcome, &encoded);
    stream_write(check->stream, buffer_view(&encoded));
    buffer_fini(&encoded);
    check_free(check);
}

static void on_told(struct peer_call *call, struct view message)
{
    (void)message;
    respond(CONTAINER_OF(call, struct dial_check, dial_back), OUTCOME_OK);
}

static void on_untold(struct peer_call *call, const char *why)
{
    (void)why;
    respond(CONTAINER_OF(call, struct dial_check, dial_back), OUTCOME_UNTOLD);
}

static void on_dialled(void *context, const struct error *error)
{
    static const struct peer_call_kind kind = {
        { DIAL_BACK_PROTOCOL }, TIMEOUT_MS, on_told, on_untold
    };
    struct dial_check *check = context;
    check->dial = NULL;
    if (error != NULL || check->handler->version == AUTONAT_1) {
        respond(check, error != NULL ? OUTCOME_DIAL_FAILED : OUTCOME_OK);
        return;
    }
    timer_stop(&check->deadline);
    protobuf_encode(wire_dial_back_fields, &(wire_dial_back){ true, check->request.nonce },
                    PB_ENCODE_DELIMITED, &check->dial_back.request);
    peer_call_start(&check->dial_back, &kind, check->dialler, stream_peer(check->stream),
                    (struct peer_route){ 0 });
}

static bool take_turn(struct autonat_service *service, const struct multiaddr *from)
{
    const uint64_t now_ms = runtime_now_ms(host_runtime(service->host));
    size_t from_there = 0;
    for (size_t i = 0; i < COUNT_OF(service->recent); i++)
        from_there += now_ms < service->recent[i].counts_until_ms &&
                      multiaddr_has_same_origin(&service->recent[i].from, from);
    const size_t oldest = service->served % COUNT_OF(service->recent);
    if (now_ms < service->recent[oldest].counts_until_ms || from_there >= AUTONAT_REQUESTS_PER_IP)
        return false;
    service->recent[oldest].from = *from;
    service->recent[oldest].counts_until_ms = now_ms + MINUTE_MS;
    service->served++;
    return true;
}

// A dial there would reach this machine or its neighbours from inside the firewall.
static bool is_our_site(const struct host *host, const struct multiaddr *from)
{
    struct multiaddr own[2 * PEER_MAX_ADDRESSES];
    size_t count = host_observed_addresses(host, own, PEER_MAX_ADDRESSES);
    count += host_addresses(host, own + count, COUNT_OF(own) - count);
    for (size_t i = 0; i < count; i++)
        if (!multiaddr_is_relayed(&own[i]) && multiaddr_has_same_origin(&own[i], from))
            return true;
    return false;
}

static void dial_back(struct dial_check *check)
{
    const struct host *host = check->handler->service->host;
    struct identity identity;
    identity_generate(&identity);
    check->dialler = host_new(host_runtime(host), &(struct host_options){
                                                      .identity = &identity,
                                                      .dns = host_dns(host),
                                                      .security = SECURITY_TLS | SECURITY_NOISE,
                                                  });
    identity_wipe(&identity);
    check->dial = host_dial(check->dialler, stream_peer(check->stream), check->request.addresses,
                            check->request.address_count, REACH_PUBLIC_ONLY, on_dialled, check);
    timer_start(&check->deadline, TIMEOUT_MS);
}

static void on_request(void *context, struct stream *stream, struct blob *bytes)
{
    struct dial_check *check = context;
    if (check->dialler != NULL ||
        !autonat_request_decode(check->handler->version, blob_view(bytes), stream_peer(stream),
                                stream_remote(stream), &check->request))
        check_free(check);
    else if (check->request.address_count == 0 ||
             is_our_site(check->handler->service->host, stream_remote(stream)))
        respond(check, OUTCOME_REFUSED);
    else if (!take_turn(check->handler->service, stream_remote(stream)))
        respond(check, OUTCOME_BUSY);
    else
        dial_back(check);
}

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream, (void)error;
    struct dial_check *check = context;
    check->stream = NULL;
    check_free(check);
}

static void on_deadline(struct timer *timer)
{
    struct dial_check *check = CONTAINER_OF(timer, struct dial_check, deadline);
    respond(check, check->dialler != NULL ? OUTCOME_DIAL_FAILED : OUTCOME_REFUSED);
}

static void accept_request(struct protocol_handler *handler, struct stream *stream)
{
    static const struct stream_events events = {
        .message = on_request,
        .closed = on_closed,
        .max_message_bytes = AUTONAT_MAX_MESSAGE_BYTES,
    };
    struct dial_check *check = NEW(struct dial_check);
    check->handler = CONTAINER_OF(handler, struct autonat_handler, handler);
    check->stream = stream;
    list_append(&check->handler->service->checks, &check->link);
    timer_init(&check->deadline, host_runtime(check->handler->service->host), on_deadline);
    timer_start(&check->deadline, TIMEOUT_MS);
    stream_attach(stream, &events, check);
}

struct autonat_service *autonat_service_new(struct host *host)
{
    struct autonat_service *service = NEW(struct autonat_service);
    service->host = host;
    for (enum autonat_version version = AUTONAT_1; version <= AUTONAT_2; version++) {
        service->handlers[version] = (struct autonat_handler){
            { .protocol = version == AUTONAT_1 ? AUTONAT_1_PROTOCOL : DIAL_REQUEST_PROTOCOL,
              .accept = accept_request,
              .max_streams_per_peer = MAX_STREAMS_PER_PEER },
            service,
            version,
        };
        host_handle(host, &service->handlers[version].handler);
    }
    return service;
}

void autonat_service_free(struct autonat_service *service)
{
    for (size_t i = 0; i < COUNT_OF(service->handlers); i++)
        list_remove(&service->handlers[i].handler.link);
    LIST_EACH (struct dial_check, check, &service->checks, link)
        check_free(check);
    free(service);
}
