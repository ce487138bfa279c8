#include "exchange/p2p/host/admission.h"

#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/host/peer.h"

#include <stdio.h>
#include <stdlib.h>

enum { REASON_BYTES = 96 };

// An entry of either table.
struct peer_entry {
    struct table_entry entry;
    struct peer_id id;
    size_t keeps;
    uint64_t banned_until_ms;
    char ban_reason[REASON_BYTES];
};

static struct peer_entry *find_peer_entry(const struct table *table, const struct peer_id *id)
{
    return TABLE_FIND(table, peer_id_bytes(id), struct peer_entry, entry);
}

static struct peer_entry *ensure_peer_entry(struct table *table, const struct peer_id *id)
{
    struct peer_entry *peer_entry = find_peer_entry(table, id);
    if (peer_entry == NULL) {
        peer_entry = NEW(struct peer_entry);
        peer_entry->id = *id;
        table_add(table, &peer_entry->entry, peer_id_bytes(&peer_entry->id));
    }
    return peer_entry;
}

static void drop_peer_entry(struct table *table, struct peer_entry *peer_entry)
{
    table_remove(table, &peer_entry->entry);
    free(peer_entry);
}

void admission_fini(struct host *host)
{
    TABLE_EACH (struct peer_entry, peer_entry, &host->kept, entry)
        drop_peer_entry(&host->kept, peer_entry);
    TABLE_EACH (struct peer_entry, peer_entry, &host->banned, entry)
        drop_peer_entry(&host->banned, peer_entry);
}

void host_keep(struct host *host, const struct peer_id *id)
{
    ensure_peer_entry(&host->kept, id)->keeps++;
}

void host_unkeep(struct host *host, const struct peer_id *id)
{
    struct peer_entry *peer_entry = find_peer_entry(&host->kept, id);
    if (peer_entry != NULL && --peer_entry->keeps == 0)
        drop_peer_entry(&host->kept, peer_entry);
}

bool admission_is_kept(const struct host *host, const struct peer_id *id)
{
    return find_peer_entry(&host->kept, id) != NULL;
}

void host_disconnect(struct host *host, const struct peer_id *id, const char *reason)
{
    const struct peer *peers[] = { peer_find(host, id), peer_find_limited(host, id) };
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        if (peers[i] != NULL)
            LIST_EACH (struct connection, connection, &peers[i]->connections, in_peer)
                connection_fail(connection, "%s", reason);
}

void host_ban(struct host *host, const struct peer_id *id, uint64_t duration_ms, const char *reason)
{
    struct peer_entry *ban = ensure_peer_entry(&host->banned, id);
    ban->banned_until_ms = runtime_now_ms(host->runtime) + duration_ms;
    snprintf(ban->ban_reason, sizeof ban->ban_reason, "%s", reason);
    if (table_count(&host->banned) > MAX_BANS)
        drop_peer_entry(&host->banned, TABLE_FIRST(&host->banned, struct peer_entry, entry));
    char *why = memory_printf("the peer is banned: %s", reason);
    host_disconnect(host, id, why);
    free(why);
}

bool admission_allows_id(struct host *host, const struct peer_id *id, struct error *error)
{
    if (peer_id_equal(id, host_id(host)))
        return FAIL(error, STATUS_NOT_FOUND, "that peer id is our own");
    struct peer_entry *ban = find_peer_entry(&host->banned, id);
    if (ban == NULL)
        return true;
    if (runtime_now_ms(host->runtime) < ban->banned_until_ms)
        return FAIL(error, STATUS_NOT_FOUND, "the peer is banned: %s", ban->ban_reason);
    drop_peer_entry(&host->banned, ban);
    return true;
}

static size_t count_from(const struct list *connections, const struct multiaddr *remote)
{
    size_t count = 0;
    LIST_EACH (struct connection, connection, connections, link)
        count += multiaddr_has_same_origin(&connection->remote, remote);
    return count;
}

bool admission_allows_handshake(struct host *host, const struct multiaddr *remote)
{
    const struct list *handshakes = &host->inbound_handshakes;
    const enum ip_scope scope = multiaddr_scope(remote);
    // A LAN is one /64, and a fleet behind a relay or a container bridge has one private address.
    if (scope == IP_PUBLIC &&
        count_from(handshakes, remote) + count_from(&host->connections, remote) >=
            MAX_CONNECTIONS_PER_ADDRESS)
        return false;
    if (handshakes->count >= MAX_INBOUND_HANDSHAKES)
        connection_fail(LIST_FIRST_OF(handshakes, struct connection, link), "too many handshakes");
    return true;
}

const struct expected_peer *admission_take_expected(struct host *host,
                                                    const struct multiaddr *remote)
{
    LIST_EACH (struct expected_peer, expected, &host->expected, link) {
        if (multiaddr_has_same_ip(expected->address, remote) &&
            transport_rank(expected->address) == transport_rank(remote)) {
            list_remove(&expected->link);
            return expected;
        }
    }
    return NULL;
}

static bool is_trimmable(const struct connection *connection, uint64_t min_idle_ms)
{
    const struct host *host = connection->host;
    return runtime_now_ms(host->runtime) - connection->used_ms >= min_idle_ms &&
           !admission_is_kept(host, &connection->peer_id);
}

bool admission_should_trim(const struct connection *connection)
{
    const struct host *host = connection->host;
    return host->connections.count > host->max_connections - host->max_connections / 4 &&
           is_trimmable(connection, TRIM_IDLE_MS);
}

bool admission_trim_one(struct host *host, uint64_t min_idle_ms)
{
    struct connection *idlest = NULL;
    LIST_EACH (struct connection, connection, &host->connections, link)
        if ((idlest == NULL || connection->used_ms < idlest->used_ms) &&
            is_trimmable(connection, min_idle_ms))
            idlest = connection;
    if (idlest != NULL)
        connection_fail(idlest, "closed to make room for another connection");
    return idlest != NULL;
}

bool admission_allows_peer(struct host *host, const struct peer_id *id, bool dialled,
                           struct error *error)
{
    if (!admission_allows_id(host, id, error))
        return false;
    const bool kept = admission_is_kept(host, id);
    return host->connections.count < host->max_connections ||
           admission_trim_one(host, dialled || kept ? 0 : TRIM_GRACE_MS) || kept ||
           FAIL(error, STATUS_NOT_FOUND, "all %u connections are in use", host->max_connections);
}
