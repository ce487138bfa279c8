#include "exchange/routing/dht/peer_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct ip_ranges {
    uint64_t items[PEER_MAX_ADDRESSES];
    size_t count;
};

struct table_peer {
    struct link link;
    struct dht_point point;
    bool is_proven;
    struct contact contact;
    struct ip_ranges ranges;
};

struct dht_point dht_point_of(struct view key)
{
    uint8_t digest[HASH_MAX_DIGEST_BYTES];
    hash_compute(HASH_SHA2_256, key, digest);
    struct dht_point point;
    memcpy(point.bytes, digest, sizeof point.bytes);
    return point;
}

unsigned dht_shared_bits(const struct dht_point *a, const struct dht_point *b)
{
    for (unsigned i = 0; i < sizeof a->bytes; i++) {
        const unsigned difference = a->bytes[i] ^ b->bytes[i];
        if (difference != 0)
            return 8 * i + (unsigned)__builtin_clz(difference << 24);
    }
    return 8 * sizeof a->bytes;
}

bool dht_is_closer(const struct dht_point *target, const struct dht_point *a,
                   const struct dht_point *b)
{
    for (size_t i = 0; i < sizeof target->bytes; i++) {
        if (a->bytes[i] != b->bytes[i])
            return (a->bytes[i] ^ target->bytes[i]) < (b->bytes[i] ^ target->bytes[i]);
    }
    return false;
}

void closest_offer(struct closest *closest, const struct dht_point *point, const void *item)
{
    size_t place = closest->count;
    while (place > 0 && dht_is_closer(&closest->target, point, closest->items[place - 1].point))
        place--;
    if (place == closest->capacity)
        return;
    closest->count = MIN(closest->count + 1, closest->capacity);
    memmove(&closest->items[place + 1], &closest->items[place],
            (closest->count - 1 - place) * sizeof closest->items[0]);
    closest->items[place] = (struct nearby){ point, item };
}

static struct list *bucket_of(struct peer_table *table, const struct dht_point *point)
{
    const unsigned shared_bits = dht_shared_bits(&table->own, point);
    return &table->buckets[MIN(shared_bits, PEER_TABLE_BUCKETS - 1U)];
}

static struct table_peer *find(const struct list *bucket, const struct peer_id *id)
{
    LIST_EACH (struct table_peer, peer, bucket, link) {
        if (peer_id_equal(&peer->contact.id, id))
            return peer;
    }
    return NULL;
}

static void drop(struct peer_table *table, struct table_peer *peer)
{
    table->count--;
    table->proven_count -= peer->is_proven;
    list_remove(&peer->link);
    free(peer);
}

static bool make_room(struct peer_table *table, struct list *bucket)
{
    if (bucket->count < DHT_BUCKET_SIZE)
        return true;
    LIST_EACH (struct table_peer, peer, bucket, link) {
        if (!peer->is_proven) {
            drop(table, peer);
            return true;
        }
    }
    return false;
}

// Of all its addresses, as any may be the real one. DNS names count as one range.
static struct ip_ranges ranges_of(const struct contact *contact)
{
    struct ip_ranges ranges = { 0 };
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const size_t count = contact_addresses(contact, addresses);
    for (size_t i = 0; i < count; i++) {
        struct sockaddr_storage socket;
        if (!address_is_local(&addresses[i]))
            ranges.items[ranges.count++] = multiaddr_ip(&addresses[i], &socket)
                                               ? ip_range_of((const struct sockaddr *)&socket)
                                               : 0;
    }
    return ranges;
}

static bool has_range(const struct ip_ranges *ranges, uint64_t range)
{
    for (size_t i = 0; i < ranges->count; i++) {
        if (ranges->items[i] == range)
            return true;
    }
    return false;
}

// Remembered peers do not count: they may be dead.
static bool is_crowded(const struct peer_table *table, const struct ip_ranges *ranges)
{
    for (size_t i = 0; i < ranges->count; i++) {
        size_t sharing = 0;
        for (size_t bucket = 0; bucket < PEER_TABLE_BUCKETS; bucket++) {
            LIST_EACH (struct table_peer, peer, &table->buckets[bucket], link)
                sharing += peer->is_proven && has_range(&peer->ranges, ranges->items[i]);
        }
        if (sharing >= PEERS_PER_IP_RANGE)
            return true;
    }
    return false;
}

bool peer_table_add(struct peer_table *table, const struct contact *contact, bool is_proven)
{
    const struct dht_point point = dht_point_of(peer_id_bytes(&contact->id));
    struct list *bucket = bucket_of(table, &point);
    struct table_peer *peer = find(bucket, &contact->id);
    const struct ip_ranges ranges = ranges_of(contact);
    if (peer == NULL) {
        if (is_crowded(table, &ranges) || !make_room(table, bucket))
            return false;
        peer = NEW(struct table_peer);
        peer->point = point;
        list_append(bucket, &peer->link);
        table->count++;
    } else if (!is_proven) {
        return false;
    }
    const bool is_new = !peer->is_proven;
    table->proven_count += is_new && is_proven;
    peer->is_proven = is_proven;
    peer->contact = *contact;
    peer->ranges = ranges;
    return is_new;
}

void peer_table_remove(struct peer_table *table, const struct peer_id *id)
{
    const struct dht_point point = dht_point_of(peer_id_bytes(id));
    struct table_peer *peer = find(bucket_of(table, &point), id);
    if (peer != NULL)
        drop(table, peer);
}

void peer_table_closest(const struct peer_table *table, struct closest *closest)
{
    for (size_t i = 0; i < PEER_TABLE_BUCKETS; i++) {
        LIST_EACH (struct table_peer, peer, &table->buckets[i], link)
            closest_offer(closest, &peer->point, &peer->contact);
    }
}

void peer_table_fini(struct peer_table *table)
{
    for (size_t i = 0; i < PEER_TABLE_BUCKETS; i++) {
        LIST_EACH (struct table_peer, peer, &table->buckets[i], link)
            drop(table, peer);
    }
}
