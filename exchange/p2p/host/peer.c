#include "exchange/p2p/host/peer.h"

#include "exchange/p2p/host/dial.h"
#include "exchange/p2p/host/stream.h"
#include "runtime/base/log.h"

#include <stdlib.h>

enum peer_event { PEER_CONNECTED, PEER_IDENTIFIED, PEER_DISCONNECTED, OWN_CHANGE };

struct peer *peer_find(const struct host *host, const struct peer_id *id)
{
    return TABLE_FIND(&host->peers, peer_id_bytes(id), struct peer, entry);
}

struct peer *peer_find_limited(const struct host *host, const struct peer_id *id)
{
    return TABLE_FIND(&host->limited_peers, peer_id_bytes(id), struct peer, entry);
}

bool peer_has_direct_connection(const struct host *host, const struct peer_id *id)
{
    const struct peer *peer = peer_find(host, id);
    return peer != NULL && !peer->info.is_relayed;
}

const struct peer_info *host_peer(const struct host *host, const struct peer_id *id)
{
    const struct peer *peer = peer_find(host, id);
    return peer != NULL ? &peer->info : NULL;
}

const struct peer_info *host_next_peer(const struct host *host, const struct peer_info *previous)
{
    void *entry = previous == NULL ? host->peers.head
                                   : CONTAINER_OF(previous, struct peer, info)->entry.hh.next;
    return entry != NULL ? &CONTAINER_OF(entry, struct peer, entry)->info : NULL;
}

struct connection *peer_best_connection(const struct peer *peer)
{
    struct connection *best = LIST_FIRST_OF(&peer->connections, struct connection, in_peer);
    LIST_EACH (struct connection, connection, &peer->connections, in_peer)
        if (best->is_relayed || !connection->is_relayed)
            best = connection;
    return best;
}

void host_observe(struct host *host, struct host_observer *observer)
{
    list_append(&host->observers, &observer->link);
}

// Observers wait in a list of their own, since each may remove any other.
static void report(struct host *host, enum peer_event event, const struct peer *peer,
                   const struct error *why)
{
    if (peer != NULL && peer->is_limited)
        return;
    struct list waiting = { 0 };
    while (host->observers.head != NULL)
        list_append(&waiting, host->observers.head);
    while (waiting.head != NULL) {
        struct host_observer *observer = LIST_FIRST_OF(&waiting, struct host_observer, link);
        list_append(&host->observers, &observer->link);
        if (event == PEER_CONNECTED && observer->connected != NULL)
            observer->connected(observer, &peer->info);
        else if (event == PEER_IDENTIFIED && observer->identified != NULL)
            observer->identified(observer, &peer->info);
        else if (event == PEER_DISCONNECTED && observer->disconnected != NULL)
            observer->disconnected(observer, &peer->info.id, why);
        else if (event == OWN_CHANGE && observer->own_change != NULL)
            observer->own_change(observer);
    }
}

void peer_report_identified(struct host *host, struct peer *peer)
{
    peer->info.identified = true;
    report(host, PEER_IDENTIFIED, peer, NULL);
}

void peers_report_own_change(struct host *host)
{
    report(host, OWN_CHANGE, NULL, NULL);
}

static void describe_best_connection(struct peer *peer)
{
    const struct connection *connection = peer_best_connection(peer);
    peer->info.address = connection->remote;
    peer->info.inbound = !connection->is_dialer;
    peer->info.is_relayed = connection->is_relayed;
    peer->info.security = connection->security;
}

static struct table *table_of(const struct connection *connection)
{
    return connection->is_limited ? &connection->host->limited_peers : &connection->host->peers;
}

static void replace_relayed_connections(const struct peer *peer_or_null)
{
    if (peer_or_null != NULL)
        LIST_EACH (struct connection, connection, &peer_or_null->connections, in_peer)
            if (connection->is_relayed)
                connection_replace(connection);
}

void peer_add_connection(struct connection *connection)
{
    struct host *host = connection->host;
    struct peer *peer =
        TABLE_FIND(table_of(connection), peer_id_bytes(&connection->peer_id), struct peer, entry);
    const bool is_new = peer == NULL;
    if (is_new) {
        peer = NEW(struct peer);
        peer->info = (struct peer_info){ .id = connection->peer_id, .agent = "" };
        peer->is_limited = connection->is_limited;
        table_add(table_of(connection), &peer->entry, peer_id_bytes(&peer->info.id));
    }
    connection->peer = peer;
    peer->info.opening_us = runtime_now_us(host->runtime) - connection->begun_us;
    list_append(&peer->connections, &connection->in_peer);
    describe_best_connection(peer);
    size_t younger = peer->connections.count;
    LIST_EACH (struct connection, each, &peer->connections, in_peer) {
        if (--younger >= MAX_CONNECTIONS_PER_PEER)
            connection_fail(each, "the peer has opened newer connections");
        // Measures the new one, and shows at once if the peer's restart has left the others dead.
        connection_ping(each);
        // If it has changed its address instead, nothing answers there at all.
        if (each != connection)
            each->muxer->methods->watch_path(each->muxer, PATH_WATCH_MS);
    }

    if (!connection->is_relayed) {
        replace_relayed_connections(peer);
        replace_relayed_connections(peer_find_limited(host, &peer->info.id));
    }
    host->identify_peer(connection);
    dials_notice_peer(host, &peer->info.id);
    if (is_new) {
        log_debug("connected to %s at %s", peer_id_format(&peer->info.id).text,
                  multiaddr_format(&peer->info.address).text);
        report(host, PEER_CONNECTED, peer, NULL);
    }
}

void peer_remove_connection(struct connection *connection)
{
    struct host *host = connection->host;
    struct peer *peer = connection->peer;
    // First, so that whoever reopens a closed stream does not get this connection again.
    list_remove(&connection->in_peer);
    const bool was_last = peer->connections.count == 0;
    if (was_last)
        table_remove(table_of(connection), &peer->entry);
    else
        describe_best_connection(peer);
    streams_close_all(connection);
    if (!was_last)
        return;
    log_debug("disconnected from %s: %s", peer_id_format(&peer->info.id).text,
              connection->failure.message);
    report(host, PEER_DISCONNECTED, peer, &connection->failure);
    string_list_fini(&peer->info.protocols);
    buffer_fini(&peer->agent);
    free(peer->listen_addresses);
    free(peer);
}
