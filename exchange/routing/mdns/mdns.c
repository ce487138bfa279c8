#include "exchange/routing/mdns/mdns.h"

#include "exchange/routing/mdns/mdns_packet.h"
#include "runtime/async/loop.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uv.h>

#define GROUP "224.0.0.251"

enum {
    MDNS_PORT = 5353,
    MAX_NEIGHBOURS = 64, // then the one heard longest ago is forgotten
    NEIGHBOUR_LIFETIME_MS = 10 * 60 * 1000,
    QUERY_INTERVAL_MS = 5 * 60 * 1000,
    OFFLINE_INTERVAL_MS = 3000, // while there is no interface to listen on
    MIN_SEND_GAP_MS = 250,      // between two queries, and between two answers
};

struct mdns_neighbour {
    struct link link;
    struct contact contact;
    uint64_t heard_ms;
    struct dial *dial;
};

// Sends one kind of message, no more often than the gap allows.
struct sender {
    struct timer timer;
    uint64_t sent_ms;
};

struct mdns {
    struct runtime *runtime;
    struct host *host;
    bool is_daemon;
    uv_udp_t socket;
    struct sockaddr_in group;
    struct sender query, answer;
    struct list neighbours, listeners;
    char incoming[MDNS_MAX_PACKET_BYTES];
};

static void send_soon(struct mdns *mdns, struct sender *sender)
{
    const uint64_t now_ms = runtime_now_ms(mdns->runtime);
    timer_start(&sender->timer, MAX(sender->sent_ms + MIN_SEND_GAP_MS, now_ms) - now_ms);
}

static void encode(const struct mdns *mdns, const struct sender *sender, struct in_addr interface,
                   struct buffer *out)
{
    if (sender == &mdns->query) {
        mdns_encode_query(out);
        return;
    }
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const size_t count = host_addresses(mdns->host, addresses, COUNT_OF(addresses));
    mdns_encode_answer(host_id(mdns->host), addresses, count, interface, out);
}

// Interfaces come and go, so each is joined as it is used. One that fails is passed over.
// Returns whether there was any.
static bool send_everywhere(struct mdns *mdns, struct sender *sender)
{
    sender->sent_ms = runtime_now_ms(mdns->runtime);
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return false;
    bool has_sent = false;
    for (const struct ifaddrs *at = interfaces; at != NULL; at = at->ifa_next) {
        if (at->ifa_addr == NULL || at->ifa_addr->sa_family != AF_INET ||
            (at->ifa_flags & (IFF_UP | IFF_MULTICAST | IFF_POINTOPOINT)) !=
                (IFF_UP | IFF_MULTICAST))
            continue;
        const struct sockaddr_in *address = (const void *)at->ifa_addr;
        char name[INET_ADDRSTRLEN];
        uv_ip4_name(address, name, sizeof name);
        uv_udp_set_membership(&mdns->socket, GROUP, name, UV_JOIN_GROUP);
        if (uv_udp_set_multicast_interface(&mdns->socket, name) != 0)
            continue;
        struct buffer message = { 0 };
        encode(mdns, sender, address->sin_addr, &message);
        const uv_buf_t bytes = uv_buf_init((char *)message.data, (unsigned)message.length);
        uv_udp_try_send(&mdns->socket, &bytes, 1, (const struct sockaddr *)&mdns->group);
        buffer_fini(&message);
        has_sent = true;
    }
    freeifaddrs(interfaces);
    return has_sent;
}

static void send_query(struct timer *timer)
{
    struct mdns *mdns = CONTAINER_OF(timer, struct mdns, query.timer);
    const bool has_sent = send_everywhere(mdns, &mdns->query);
    if (mdns->is_daemon)
        timer_start(timer, has_sent ? QUERY_INTERVAL_MS : OFFLINE_INTERVAL_MS);
}

static void send_answer(struct timer *timer)
{
    struct mdns *mdns = CONTAINER_OF(timer, struct mdns, answer.timer);
    send_everywhere(mdns, &mdns->answer);
}

static void forget(struct mdns_neighbour *neighbour)
{
    if (neighbour->dial != NULL)
        dial_cancel(neighbour->dial);
    list_remove(&neighbour->link);
    free(neighbour);
}

static void on_dialled(void *context, const struct error *error)
{
    (void)error;
    ((struct mdns_neighbour *)context)->dial = NULL;
}

static struct mdns_neighbour *neighbour_of(struct mdns *mdns, const struct peer_id *id)
{
    LIST_EACH (struct mdns_neighbour, neighbour, &mdns->neighbours, link) {
        if (peer_id_equal(&neighbour->contact.id, id))
            return neighbour;
    }
    if (mdns->neighbours.count == MAX_NEIGHBOURS)
        forget(LIST_FIRST_OF(&mdns->neighbours, struct mdns_neighbour, link));
    return NEW(struct mdns_neighbour);
}

static void hear(struct mdns *mdns, const struct contact *contact)
{
    if (peer_id_equal(&contact->id, host_id(mdns->host)))
        return;
    struct mdns_neighbour *neighbour = neighbour_of(mdns, &contact->id);
    neighbour->contact = *contact;
    neighbour->heard_ms = runtime_now_ms(mdns->runtime);
    list_append(&mdns->neighbours, &neighbour->link);
    if (mdns->is_daemon && neighbour->dial == NULL) {
        struct multiaddr addresses[PEER_MAX_ADDRESSES];
        const size_t count = contact_addresses(contact, addresses);
        neighbour->dial = host_dial(mdns->host, &contact->id, addresses, count, contact->reach,
                                    on_dialled, neighbour);
    }
    LIST_EACH (struct mdns_listener, listener, &mdns->listeners, link)
        listener->heard(listener, contact);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct mdns *mdns = CONTAINER_OF(handle, struct mdns, socket);
    *buffer = uv_buf_init(mdns->incoming, sizeof mdns->incoming);
}

static void on_datagram(uv_udp_t *socket, ssize_t length, const uv_buf_t *buffer,
                        const struct sockaddr *sender, unsigned flags)
{
    (void)sender, (void)flags;
    struct mdns *mdns = CONTAINER_OF(socket, struct mdns, socket);
    struct mdns_packet packet;
    if (length <= 0 || !mdns_decode(view_of(buffer->base, (size_t)length), &packet))
        return;
    if (packet.asks_for_peers && mdns->is_daemon)
        send_soon(mdns, &mdns->answer);
    for (size_t i = 0; i < packet.peer_count; i++)
        hear(mdns, &packet.peers[i]);
}

void mdns_ask(struct mdns *mdns, struct mdns_listener *listener)
{
    LIST_EACH (struct mdns_neighbour, neighbour, &mdns->neighbours, link) {
        if (runtime_now_ms(mdns->runtime) - neighbour->heard_ms > NEIGHBOUR_LIFETIME_MS)
            forget(neighbour);
        else
            listener->heard(listener, &neighbour->contact);
    }
    list_append(&mdns->listeners, &listener->link);
    send_soon(mdns, &mdns->query);
}

struct mdns *mdns_open(struct runtime *runtime, struct host *host, bool is_daemon,
                       struct error *error)
{
    struct mdns *mdns = NEW(struct mdns);
    mdns->runtime = runtime;
    mdns->host = host;
    mdns->is_daemon = is_daemon;
    timer_init(&mdns->query.timer, runtime, send_query);
    timer_init(&mdns->answer.timer, runtime, send_answer);
    uv_udp_init(loop_handle(runtime), &mdns->socket);
    uv_ip4_addr(GROUP, MDNS_PORT, &mdns->group);
    // Bound to the group, which no router forwards, it hears nothing from beyond the link.
    int status =
        uv_udp_bind(&mdns->socket, (const struct sockaddr *)&mdns->group, UV_UDP_REUSEADDR);
    if (status == 0)
        status = uv_udp_recv_start(&mdns->socket, lend_buffer, on_datagram);
    if (status != 0) {
        error_set(error, STATUS_FAILED, "open the mDNS port: %s", uv_strerror(status));
        mdns_close(mdns);
        return NULL;
    }
    uv_udp_set_multicast_ttl(&mdns->socket, UINT8_MAX);
    if (is_daemon)
        send_soon(mdns, &mdns->query); // which we hear and answer too, and so make ourselves known
    return mdns;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct mdns, socket));
}

void mdns_close(struct mdns *mdns)
{
    timer_stop(&mdns->query.timer);
    timer_stop(&mdns->answer.timer);
    LIST_EACH (struct mdns_neighbour, neighbour, &mdns->neighbours, link)
        forget(neighbour);
    uv_close((uv_handle_t *)&mdns->socket, on_closed);
}
