#include "exchange/swarm/streams.h"

#include "exchange/swarm/transport.h"
#include "runtime/base/log.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STREAMS_PER_PEER = 64, MAX_UNREAD_BYTES = 512 << 10, MAX_OWN_ADDRESSES = 32 };

struct swarm_streams {
    struct swarm_streams_options options;
    struct swarms *swarms;
    struct protocol_handler handler;
    struct list channels;
    struct string_list listen;
    bool has_listened;
};

struct stream_channel {
    struct swarm_channel channel;
    struct link link;
    struct swarm_streams *streams;
    struct stream *stream; // NULL once it has closed by itself
};

static struct stream_channel *own_of(struct swarm_channel *channel)
{
    return CONTAINER_OF(channel, struct stream_channel, channel);
}

static void on_message(void *channel, struct stream *stream, struct blob *message)
{
    (void)stream;
    swarm_channel_receive(channel, blob_view(message));
}

static void on_finished(void *channel, struct stream *stream)
{
    (void)stream;
    swarm_channel_lost(channel);
}

static void on_closed(void *channel, struct stream *stream, const struct error *error)
{
    (void)stream, (void)error;
    own_of(channel)->stream = NULL;
    swarm_channel_lost(channel);
}

static const struct stream_events events = { .message = on_message,
                                             .finished = on_finished,
                                             .closed = on_closed,
                                             .max_message_bytes = SWARM_MAX_MESSAGE_BYTES };

static struct stream_channel *stream_channel_new(struct swarm_streams *streams,
                                                 const struct peer_id *id)
{
    const struct peer_info *peer = host_peer(streams->options.host, id);
    struct stream_channel *own = NEW(struct stream_channel);
    *own = (struct stream_channel){ .channel = { .swarms = streams->swarms, .id = *id },
                                    .streams = streams };
    if (peer == NULL || strcmp(multiaddr_outermost_protocol(&peer->address), "p2p-circuit") == 0 ||
        !multiaddr_ip(&peer->address, &own->channel.ip))
        own->channel.ip.ss_family = AF_UNSPEC;
    list_append(&streams->channels, &own->link);
    return own;
}

static void accept_stream(struct protocol_handler *handler, struct stream *stream)
{
    struct stream_channel *own = stream_channel_new(
        CONTAINER_OF(handler, struct swarm_streams, handler), stream_peer(stream));
    own->stream = stream;
    stream_attach(stream, &events, &own->channel);
}

static struct swarm_channel *open_channel(void *context, const struct peer_id *id)
{
    static const char *const protocols[] = { SWARM_PROTOCOL, NULL };
    struct swarm_streams *streams = context;
    const struct peer_info *peer = host_peer(streams->options.host, id);
    if (peer == NULL ||
        (peer->identified && !string_list_contains(&peer->protocols, SWARM_PROTOCOL)))
        return NULL;
    struct stream_channel *own = stream_channel_new(streams, id);
    own->stream = stream_open(streams->options.host, id, protocols, &events, &own->channel);
    if (own->stream != NULL)
        return &own->channel;
    list_remove(&own->link);
    free(own);
    return NULL;
}

static bool send_message(struct swarm_channel *channel, struct view message)
{
    struct stream *stream = own_of(channel)->stream;
    if (stream == NULL || stream_queued_bytes(stream) > MAX_UNREAD_BYTES)
        return false;
    uint8_t length[VARINT_MAX_BYTES];
    stream_write(stream, view_of(length, varint_encode(message.length, length)));
    stream_write(stream, message);
    return true;
}

static void close_channel(struct swarm_channel *channel)
{
    struct stream_channel *own = own_of(channel);
    if (own->stream != NULL && stream_queued_bytes(own->stream) > SWARM_MAX_MESSAGE_BYTES)
        stream_reset(own->stream);
    else if (own->stream != NULL)
        stream_release(own->stream);
    list_remove(&own->link);
    free(own);
}

static bool is_loopback(const struct sockaddr_storage *ip)
{
    return ip_scope_of((const struct sockaddr *)ip) == IP_LOOPBACK;
}

// Of an address that we listen on, and that is of the same kind as the peer's.
static uint16_t find_port(const struct host *host, const struct sockaddr_storage *peer_ip)
{
    struct multiaddr addresses[MAX_OWN_ADDRESSES];
    const size_t count = host_addresses(host, addresses, COUNT_OF(addresses));
    for (size_t i = 0; i < count; i++) {
        struct endpoint own;
        if (multiaddr_is_tcp(&addresses[i]) && multiaddr_endpoint(&addresses[i], &own) &&
            own.kind == ENDPOINT_IP && own.family == peer_ip->ss_family &&
            is_loopback(&own.socket) == is_loopback(peer_ip))
            return own.port;
    }
    return 0;
}

// One that cannot listen still trades with those whom it dials.
static void listen_at(struct host *host, const char *text)
{
    struct multiaddr address;
    struct error error;
    if (!multiaddr_parse(view_of_string(text), &address, &error) ||
        !host_listen(host, &address, &error))
        log_info("%s", error.message);
}

static uint16_t port_for(struct swarm_channel *channel)
{
    static const char *const free_ports[2][2] = {
        { "/ip4/0.0.0.0/tcp/0", "/ip4/127.0.0.1/tcp/0" },
        { "/ip6/::/tcp/0", "/ip6/::1/tcp/0" },
    };
    struct swarm_streams *streams = own_of(channel)->streams;
    struct host *host = streams->options.host;
    const struct sockaddr_storage *ip = &channel->ip;
    if (ip->ss_family == AF_UNSPEC)
        return 0;
    if (streams->options.is_daemon || find_port(host, ip) != 0)
        return find_port(host, ip);
    for (size_t i = 0; !streams->has_listened && i < streams->listen.count; i++)
        listen_at(host, streams->listen.items[i]);
    streams->has_listened = true;
    if (streams->listen.count == 0)
        listen_at(host, free_ports[ip->ss_family == AF_INET6][is_loopback(ip)]);
    return find_port(host, ip);
}

static struct source *source_for(void *context, const struct peer_id *id,
                                 const struct multiaddr *address_or_null)
{
    const struct swarm_streams *streams = context;
    // Whoever named a local address had the right to.
    const bool is_local = address_or_null != NULL && multiaddr_scope(address_or_null) != IP_PUBLIC;
    return bitswap_source(streams->options.bitswap, id, address_or_null, address_or_null != NULL,
                          is_local ? REACH_ANYWHERE : REACH_PUBLIC_ONLY, NULL);
}

static void hang_up(void *context, const struct peer_id *id)
{
    const struct swarm_streams *streams = context;
    // A daemon's connections serve other purposes too, and the seeder trims those that are idle.
    if (!streams->options.is_daemon)
        host_disconnect(streams->options.host, id, "its swarm has other members to ask");
}

static enum store_result serves(void *context, struct task *task, const struct cid *cid)
{
    const struct swarm_streams_options *options = &((struct swarm_streams *)context)->options;
    struct store_entry entry;
    return options->is_daemon
               ? store_stat(options->store, task, cid, options->peers_audience, &entry)
               : STORE_MISSING;
}

static bool lends(void *swarms, const struct peer_id *id, const struct cid *cid)
{
    return swarms_lend(swarms, id, cid);
}

struct swarm_streams *swarm_streams_new(struct runtime *runtime,
                                        const struct swarm_streams_options *options)
{
    static const struct swarm_transport transport = {
        open_channel, send_message, close_channel, port_for, source_for, hang_up, serves,
    };
    struct swarm_streams *streams = NEW(struct swarm_streams);
    *streams = (struct swarm_streams){
        .options = *options,
        .handler = { .protocol = SWARM_PROTOCOL,
                     .accept = accept_stream,
                     .max_streams_per_peer = MAX_STREAMS_PER_PEER },
    };
    if (options->listen != NULL)
        string_list_merge(&streams->listen, options->listen);
    const struct swarms_options swarms_options = {
        .transport = &transport,
        .context = streams,
        .own_id = *host_id(options->host),
        .serves_private = options->is_daemon && options->peers_audience == AUDIENCE_PRIVATE,
        .seed = randombytes_random(),
    };
    streams->swarms = swarms_new(runtime, &swarms_options);
    bitswap_lend(options->bitswap, options->store, lends, streams->swarms);
    host_handle(options->host, &streams->handler);
    return streams;
}

void swarm_streams_close(struct swarm_streams *streams)
{
    list_remove(&streams->handler.link);
    bitswap_lend(streams->options.bitswap, streams->options.store, NULL, NULL);
    swarms_free(streams->swarms);
    LIST_EACH (struct stream_channel, own, &streams->channels, link)
        close_channel(&own->channel);
    string_list_fini(&streams->listen);
    free(streams);
}

struct swarms *swarm_streams_swarms(const struct swarm_streams *streams)
{
    return streams->swarms;
}
