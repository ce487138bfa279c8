#include "exchange/routing/dht/dht_lookup.h"

#include "exchange/p2p/address/dnsaddr.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LOOKUP_WIDTH = 10,        // Kademlia's alpha: calls at once, not counting slow ones
    LOOKUP_MAX_CALLS = 48,    // counting them
    LOOKUP_MAX_WAITING = 160, // beyond it the farthest peer not yet asked is forgotten
    LOOKUP_MAX_ASKED = 1000,  // ends a chase after invented peers
    LOOKUP_SLOW_MS = 1000, // then others are asked in its place; a first call takes 5 round trips
    LOOKUP_STRAGGLER_MS = 3000, // then enough answers from others end the lookup without it
    LOOKUP_ENOUGH_ANSWERS = DHT_BUCKET_SIZE / 2,
};

enum candidate_state { WAITING, ASKED, SLOW, STRAGGLING, ANSWERED, FAILED, STATE_COUNT };

struct candidate {
    struct link link;
    struct dht_lookup *lookup;
    struct dht_lookup_peer peer;
    enum candidate_state state;
    struct dht_call *call;
    struct timer slow_timer;
};

struct dht_lookup {
    struct dht *dht;
    struct dht_point target;
    struct blob *request;
    const struct dht_lookup_events *events;
    void *context;
    struct task task;
    bool has_consulted_table;
    unsigned explored_bits;
    struct list candidates; // closest first
    struct list seed_searches;
    size_t in_state[STATE_COUNT];
    struct error error;
};

static void set_state(struct candidate *candidate, enum candidate_state state)
{
    candidate->lookup->in_state[candidate->state]--;
    candidate->lookup->in_state[state]++;
    candidate->state = state;
}

static void candidate_free(struct candidate *candidate)
{
    if (candidate->call != NULL)
        candidate->lookup->dht->transport->cancel(candidate->call);
    timer_stop(&candidate->slow_timer);
    candidate->lookup->in_state[candidate->state]--;
    list_remove(&candidate->link);
    free(candidate);
}

void dht_lookup_cancel(struct dht_lookup *lookup)
{
    if (lookup == NULL)
        return;
    LIST_EACH (struct candidate, candidate, &lookup->candidates, link)
        candidate_free(candidate);
    dnsaddr_cancel_all(&lookup->seed_searches);
    task_cancel(&lookup->task);
    blob_release(lookup->request);
    free(lookup);
}

static void on_slow(struct timer *timer)
{
    struct candidate *candidate = CONTAINER_OF(timer, struct candidate, slow_timer);
    if (candidate->state == ASKED)
        timer_start(timer, LOOKUP_STRAGGLER_MS - LOOKUP_SLOW_MS);
    set_state(candidate, candidate->state == ASKED ? SLOW : STRAGGLING);
    task_wake(&candidate->lookup->task);
}

static struct candidate *find_candidate(const struct dht_lookup *lookup, const struct peer_id *id)
{
    LIST_EACH (struct candidate, candidate, &lookup->candidates, link) {
        if (peer_id_equal(&candidate->peer.contact.id, id))
            return candidate;
    }
    return NULL;
}

static bool is_new(const struct dht_lookup *lookup, const struct peer_id *id)
{
    return !peer_id_equal(id, &lookup->dht->own_id) && find_candidate(lookup, id) == NULL;
}

static struct candidate *add_candidate(struct dht_lookup *lookup, const struct contact *contact)
{
    struct candidate *added = NEW(struct candidate);
    added->lookup = lookup;
    added->peer = (struct dht_lookup_peer){ dht_point_of(peer_id_bytes(&contact->id)), *contact };
    timer_init(&added->slow_timer, lookup->dht->runtime, on_slow);
    lookup->in_state[WAITING]++;

    struct link *position = NULL;
    LIST_EACH (struct candidate, candidate, &lookup->candidates, link) {
        if (dht_is_closer(&lookup->target, &added->peer.point, &candidate->peer.point)) {
            position = &candidate->link;
            break;
        }
    }
    list_insert_before(&lookup->candidates, position, &added->link);
    return added;
}

static void learn_closer_peers(struct dht_lookup *lookup, const struct dht_message *reply,
                               enum reach reach)
{
    // A full list stops short somewhere, whether or not its peers are alive and can be dialled.
    unsigned explored_bits = reply->closer_count >= DHT_BUCKET_SIZE ? 8 * SHA2_256_BYTES : 0;
    for (size_t i = 0; i < reply->closer_count; i++) {
        struct peer_record record;
        if (!peer_record_decode(reply->closer[i], &record))
            continue;
        const struct dht_point point = dht_point_of(peer_id_bytes(&record.id));
        const unsigned shared_bits = dht_shared_bits(&lookup->target, &point);
        explored_bits = MIN(explored_bits, shared_bits + 1);
        if (!is_new(lookup, &record.id))
            continue;
        const struct contact contact = contact_of_record(&record, reach);
        if (contact.length > 0)
            add_candidate(lookup, &contact);
    }
    lookup->explored_bits = MAX(lookup->explored_bits, explored_bits);
    size_t waiting = 0;
    LIST_EACH (struct candidate, candidate, &lookup->candidates, link) {
        if (candidate->state == WAITING && ++waiting > LOOKUP_MAX_WAITING)
            candidate_free(candidate);
    }
}

static void on_response(void *context, const struct dht_response *response)
{
    struct candidate *candidate = context;
    struct dht_lookup *lookup = candidate->lookup;
    const struct contact *contact = &candidate->peer.contact;
    candidate->call = NULL;
    timer_stop(&candidate->slow_timer);
    task_wake(&lookup->task);

    struct dht_message reply;
    if (response->error != NULL || !dht_message_decode(response->message, &reply)) {
        if (response->error != NULL)
            lookup->error = *response->error;
        else
            error_set(&lookup->error, STATUS_INVALID, "%s sent a malformed DHT reply",
                      peer_id_format(&contact->id).text);
        set_state(candidate, FAILED);
        // Until one peer has answered, it may be our own network that is down.
        if (lookup->dht->table.proven_count > 0)
            peer_table_remove(&lookup->dht->table, &contact->id);
        return;
    }
    set_state(candidate, ANSWERED);
    dht_add_peer(lookup->dht, contact);
    const enum reach reach = reach_granted_by(contact->reach, response->is_local);
    learn_closer_peers(lookup, &reply, reach);
    if (lookup->events->replied != NULL && !lookup->events->replied(lookup->context, &reply, reach))
        dht_lookup_cancel(lookup);
}

static void ask(struct candidate *candidate)
{
    struct dht_lookup *lookup = candidate->lookup;
    struct dht_transport *transport = lookup->dht->transport;
    set_state(candidate, ASKED);
    timer_start(&candidate->slow_timer, LOOKUP_SLOW_MS);
    candidate->call = transport->call(transport, &candidate->peer.contact, lookup->request, true,
                                      on_response, candidate);
}

static size_t calls_in_progress(const struct dht_lookup *lookup)
{
    return lookup->in_state[ASKED] + lookup->in_state[SLOW] + lookup->in_state[STRAGGLING];
}

static void end(struct dht_lookup *lookup)
{
    struct dht_lookup_peer *peers = memory_zeroed(lookup->in_state[ANSWERED] + 1, sizeof *peers);
    const struct error error = lookup->error;
    struct dht_lookup_result result = { peers, 0, lookup->explored_bits,
                                        error.status == STATUS_OK ? NULL : &error };
    LIST_EACH (struct candidate, candidate, &lookup->candidates, link) {
        if (candidate->state == ANSWERED)
            peers[result.count++] = candidate->peer;
    }
    const struct dht_lookup_events *events = lookup->events;
    void *context = lookup->context;
    dht_lookup_cancel(lookup);
    events->ended(context, &result);
    free(peers);
}

static void consult_table(struct dht_lookup *lookup)
{
    struct closest closest = { .target = lookup->target, .capacity = COUNT_OF(closest.items) };
    peer_table_closest(&lookup->dht->table, &closest);
    for (size_t i = 0; i < closest.count; i++) {
        const struct contact *contact = closest.items[i].item;
        if (is_new(lookup, &contact->id))
            add_candidate(lookup, contact);
    }
    lookup->has_consulted_table = true;
}

static void advance(struct task *task)
{
    struct dht_lookup *lookup = CONTAINER_OF(task, struct dht_lookup, task);
    if (!lookup->has_consulted_table) // not at the start: remembered peers load in between
        consult_table(lookup);
    size_t promising = 0; // of the closest, those that have answered or can be expected to
    bool is_settled = true;
    LIST_EACH (struct candidate, candidate, &lookup->candidates, link) {
        if (candidate->state == WAITING) {
            if (lookup->candidates.count - lookup->in_state[WAITING] >= LOOKUP_MAX_ASKED)
                continue;
            if (lookup->in_state[ASKED] >= LOOKUP_WIDTH ||
                calls_in_progress(lookup) >= LOOKUP_MAX_CALLS)
                return;
            ask(candidate);
        }
        if (candidate->state == ASKED || candidate->state == SLOW)
            is_settled = false;
        if ((candidate->state == ASKED || candidate->state == ANSWERED) &&
            ++promising == DHT_BUCKET_SIZE)
            break;
    }
    if (is_settled && (promising >= LOOKUP_ENOUGH_ANSWERS ||
                       calls_in_progress(lookup) + lookup->seed_searches.count == 0))
        end(lookup);
}

static void on_seeds_found(void *context, const struct multiaddr *address,
                           const struct peer_id *ids, size_t count, const struct error *error)
{
    struct dht_lookup *lookup = context;
    for (size_t i = 0; i < count; i++) {
        struct contact seed = { .id = ids[i], .reach = REACH_ANYWHERE };
        contact_add_address(&seed, address);
        if (is_new(lookup, &seed.id))
            ask(add_candidate(lookup, &seed));
    }
    if (error != NULL)
        lookup->error = *error;
    task_wake(&lookup->task);
}

static struct dht_lookup *start(struct dht *dht, enum dht_message_type type, struct view key,
                                const struct dht_lookup_events *events, void *context,
                                bool asks_default_seeds)
{
    struct buffer request = { 0 };
    dht_message_encode(&(struct dht_message){ .type = type, .key = key }, &request);
    struct dht_lookup *lookup = NEW(struct dht_lookup);
    lookup->dht = dht;
    lookup->target = dht_point_of(key);
    lookup->request = blob_adopt(request.data, request.length, free);
    lookup->events = events;
    lookup->context = context;
    task_init(&lookup->task, dht->runtime, advance);
    task_wake(&lookup->task);

    for (size_t i = 0; dht->table.proven_count < DHT_BUCKET_SIZE && i < dht->seed_count; i++) {
        if (is_new(lookup, &dht->seeds[i].id) &&
            (asks_default_seeds || dht->seeds[i].reach == REACH_ANYWHERE))
            ask(add_candidate(lookup, &dht->seeds[i]));
    }
    for (size_t i = 0; dht->table.proven_count < DHT_BUCKET_SIZE && i < dht->seed_name_count; i++)
        dnsaddr_find_peers(&lookup->seed_searches, dht->dns, &dht->seed_names[i], on_seeds_found,
                           lookup);
    return lookup;
}

struct dht_lookup *dht_lookup_start(struct dht *dht, enum dht_message_type type, struct view key,
                                    const struct dht_lookup_events *events, void *context)
{
    return start(dht, type, key, events, context, true);
}

struct dht_lookup *dht_lookup_recipients(struct dht *dht, struct view key,
                                         const struct dht_lookup_events *events, void *context)
{
    return start(dht, DHT_FIND_NODE, key, events, context, dht->table.proven_count == 0);
}
