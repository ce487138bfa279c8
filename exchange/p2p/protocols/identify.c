#include "exchange/p2p/protocols/identify.h"

#include "exchange/p2p/host/observed.h"
#include "exchange/p2p/host/peer.h"
#include "exchange/p2p/host/stream.h"
#include "exchange/p2p/protocols/hole_punch.h"
#include "exchange/p2p/protocols/identify.pb.h"
#include "runtime/base/protobuf.h"

#include <blockfetch_version.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_PART_BYTES = 8 * KIB,
    MAX_DESCRIPTION_BYTES = 4 * MAX_PART_BYTES,
    MAX_PROTOCOLS = 128,
    MAX_NAME_BYTES = 128, // of a protocol or an agent
    MAX_STREAMS_PER_PEER = 8,
};

static const char *const identify_protocol[] = { "/ipfs/id/1.0.0", NULL };
static const char *const push_protocol[] = { "/ipfs/id/push/1.0.0", NULL };

static bool put_field(pb_ostream_t *out, const pb_field_t *field, struct view value)
{
    return pb_encode_tag_for_field(out, field) && pb_encode_string(out, value.data, value.length);
}

// A peer learns no address that is more private than its own. One behind a relay may be anywhere.
static bool may_tell(const struct connection *connection, const struct multiaddr *address)
{
    const enum ip_scope ours = multiaddr_scope(address);
    const enum ip_scope theirs =
        connection->is_relayed ? IP_PUBLIC : multiaddr_scope(&connection->remote);
    return ours == IP_PUBLIC || theirs == IP_LOOPBACK ||
           (theirs != IP_PUBLIC && ours != IP_LOOPBACK);
}

static bool put_addresses(pb_ostream_t *out, const pb_field_t *field,
                          const struct connection *connection)
{
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const size_t count = host_addresses(connection->host, addresses, COUNT_OF(addresses));
    for (size_t i = 0; i < count; i++)
        if (may_tell(connection, &addresses[i]) &&
            !put_field(out, field, multiaddr_bytes(&addresses[i])))
            return false;
    return true;
}

static bool encode_field(pb_ostream_t *out, const pb_field_t *field, void *const *argument)
{
    const struct connection *connection = *argument;
    const struct identity *identity = &connection->host->identity;
    switch (field->tag) {
    case identify_message_public_key_tag:
        return put_field(out, field, view_of(identity->public_key, sizeof identity->public_key));
    case identify_message_listen_addrs_tag:
        return put_addresses(out, field, connection);
    case identify_message_protocols_tag:
        LIST_EACH (struct protocol_handler, handler, &connection->host->handlers, link)
            if (!put_field(out, field, view_of_string(handler->protocol)))
                return false;
        return true;
    case identify_message_observed_addr_tag:
        return connection->is_relayed ||
               put_field(out, field, multiaddr_bytes(&connection->remote));
    case identify_message_protocol_version_tag:
        return put_field(out, field, view_of_string("ipfs/0.1.0"));
    default:
        return put_field(out, field, view_of_string(HOST_AGENT_PREFIX BLOCKFETCH_VERSION));
    }
}

// Kubo opens no stream to us until it has read this to its end, so the FIN goes with it.
static void describe_ourselves(struct stream *stream)
{
    const pb_callback_t field = { .funcs.encode = encode_field, .arg = stream_connection(stream) };
    const identify_message message = { field, field, field, field, field, field };
    uint8_t encoded[MAX_PART_BYTES];
    pb_ostream_t out = pb_ostream_from_buffer(encoded, sizeof encoded);
    stream_keep_in_background(stream);
    if (pb_encode_ex(&out, identify_message_fields, &message, PB_ENCODE_DELIMITED))
        stream_write(stream, view_of(encoded, out.bytes_written));
    stream_release(stream);
}

static void add_address(struct description *description, struct view bytes)
{
    struct multiaddr address;
    struct error ignored;
    description->has_addresses = true;
    if (description->address_count < PEER_MAX_ADDRESSES &&
        multiaddr_decode(bytes, &address, &ignored) &&
        multiaddr_missing_transport(&address) == NULL)
        description->addresses[description->address_count++] = address;
}

static bool decode_field(pb_istream_t *in, const pb_field_t *field, void **argument)
{
    struct description *description = *argument;
    const struct view value = view_of(in->state, in->bytes_left);
    if (field->tag == identify_message_listen_addrs_tag)
        add_address(description, value);
    else if (field->tag == identify_message_agent_version_tag)
        description->agent = view_of(value.data, MIN(value.length, MAX_NAME_BYTES));
    else if (description->protocols.count < MAX_PROTOCOLS && value.length <= MAX_NAME_BYTES)
        string_list_add(&description->protocols, value);
    return pb_read(in, NULL, value.length);
}

bool description_decode(struct view bytes, struct description *description)
{
    *description = (struct description){ 0 };
    const pb_callback_t field = { .funcs.decode = decode_field, .arg = description };
    identify_message message = { .listen_addrs = field,
                                 .protocols = field,
                                 .observed_addr = protobuf_into(&description->observed),
                                 .agent_version = field };
    if (protobuf_decode(bytes, identify_message_fields, &message))
        return true;
    string_list_fini(&description->protocols);
    return false;
}

// A push may leave out what has not changed.
static void apply_description(struct peer *peer, struct description *description)
{
    if (description->agent.length > 0) {
        peer->agent.length = 0;
        buffer_append(&peer->agent, description->agent);
        peer->info.agent = buffer_string(&peer->agent);
    }
    if (description->protocols.count > 0) {
        string_list_fini(&peer->info.protocols);
        peer->info.protocols = description->protocols;
    }
    if (description->has_addresses) {
        const size_t count = description->address_count;
        peer->listen_addresses =
            memory_resize(peer->listen_addresses, count, sizeof(struct multiaddr));
        memcpy(peer->listen_addresses, description->addresses, count * sizeof(struct multiaddr));
        peer->info.listen_addresses = peer->listen_addresses;
        peer->info.listen_address_count = count;
    }
}

static void free_parts(void *parts, struct stream *stream, const struct error *error)
{
    (void)stream, (void)error;
    buffer_fini(parts);
    free(parts);
}

// Joining protobuf messages merges them.
static void on_part(void *context, struct stream *stream, struct blob *part)
{
    struct buffer *parts = context;
    if (parts->length + part->length <= MAX_DESCRIPTION_BYTES) {
        buffer_append(parts, blob_view(part));
        return;
    }
    stream_reset(stream);
    free_parts(parts, stream, NULL);
}

static void on_last_part(void *context, struct stream *stream)
{
    const struct buffer *parts = context;
    struct connection *connection = stream_connection(stream);
    struct description description;
    stream_finish(stream);
    if (!description_decode(buffer_view(parts), &description))
        return;
    apply_description(connection->peer, &description);
    observed_note(connection, description.observed);
    if (connection->is_relayed)
        hole_punch_consider(connection);
    peer_report_identified(connection->host, connection->peer);
}

static const struct stream_events reading_events = {
    .message = on_part,
    .finished = on_last_part,
    .closed = free_parts,
    .max_message_bytes = MAX_PART_BYTES,
};

static void identify_ask(struct connection *connection)
{
    stream_keep_in_background(
        stream_open_on(connection, identify_protocol, &reading_events, NEW(struct buffer)));
}

static void accept_question(struct protocol_handler *handler, struct stream *stream)
{
    (void)handler;
    describe_ourselves(stream);
}

static void accept_push(struct protocol_handler *handler, struct stream *stream)
{
    (void)handler;
    stream_attach(stream, &reading_events, NEW(struct buffer));
    stream_keep_in_background(stream);
}

static void push_to_all(struct task *task)
{
    static const struct stream_events unheeded = { 0 };
    struct host *host = CONTAINER_OF(task, struct host, push_task);
    TABLE_EACH (struct peer, peer, &host->peers, entry)
        describe_ourselves(
            stream_open_on(peer_best_connection(peer), push_protocol, &unheeded, NULL));
    peers_report_own_change(host);
}

void identify_init(struct host *host)
{
    host->identify_peer = identify_ask;
    task_init(&host->push_task, host->runtime, push_to_all);
    host->identify = (struct protocol_handler){ .protocol = identify_protocol[0],
                                                .accept = accept_question,
                                                .allows_limited = true,
                                                .max_streams_per_peer = MAX_STREAMS_PER_PEER };
    host->identify_push = (struct protocol_handler){ .protocol = push_protocol[0],
                                                     .accept = accept_push,
                                                     .allows_limited = true,
                                                     .max_streams_per_peer = MAX_STREAMS_PER_PEER };
    host_handle(host, &host->identify);
    host_handle(host, &host->identify_push);
}

void identify_fini(struct host *host)
{
    task_cancel(&host->push_task);
}
