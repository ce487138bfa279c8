// Who may join. A refusal is a closed channel, whatever its cause, so it tells nothing of what we
// hold or fetch.
#include "exchange/swarm/state.h"

#include <sodium.h>
#include <stdlib.h>

enum { MAX_SEEDED_SWARMS = 256 };

struct join_request {
    struct link link;
    struct swarm_channel *channel;
    struct swarm_join join;
};

void join_request_new(struct swarm_channel *channel, const struct swarm_join *join)
{
    channel->request = NEW(struct join_request);
    *channel->request = (struct join_request){ .channel = channel, .join = *join };
    list_append(&channel->swarms->requests, &channel->request->link);
    task_wake(&channel->swarms->task);
}

void join_request_free(struct join_request *request)
{
    if (request == NULL)
        return;
    request->channel->request = NULL;
    list_remove(&request->link);
    free(request);
}

static bool is_for_root(const struct swarm *swarm, const struct join_request *request)
{
    return cid_names_same_node(&swarm->options.root, &request->join.root);
}

// Public and private members stay apart: a public one lets anybody in, and would pass on to them
// what it got from a private one.
static bool member_admits(const struct swarm *swarm, const struct join_request *request)
{
    if (request->join.greeting.is_private != swarm->options.is_private)
        return false;
    const struct neighbour *known = neighbour_find(swarm, &request->channel->id);
    return !swarm->options.is_private || swarm->swarms->options.serves_private ||
           (known != NULL && known->is_trusted) ||
           sodium_memcmp(&request->join.shown, &swarm->pass, sizeof swarm->pass) == 0;
}

static void dismiss(struct swarm *swarm, struct swarm_channel *channel, bool is_private)
{
    struct buffer message = { 0 };
    contacts_introduce(swarm, &channel->id, is_private, &message);
    swarm_record_append(&message, &(struct swarm_record){ .type = SWARM_FULL });
    swarm->swarms->options.transport->send(channel, buffer_view(&message));
    buffer_fini(&message);
    swarm_channel_lost(channel);
}

// If a full member refused newcomers, the first to come would link only to each other, and every
// block would have to leave that cluster by a few links. So the longest guest goes instead.
static bool make_room(struct swarm *swarm)
{
    const size_t most = swarm->is_seeder ? SWARM_SLOTS : MEMBER_MAX_LINKS;
    LIST_EACH (struct neighbour, neighbour, &swarm->neighbours, link) {
        if (swarm->link_count < most)
            break;
        if (swarm->is_seeder && neighbour->is_finished) {
            neighbour_drop(neighbour);
        } else if (!swarm->is_seeder && neighbour->state == NEIGHBOUR_LINKED &&
                   !neighbour->is_ours && !neighbour->is_own_source) {
            neighbour_flush(neighbour);
            dismiss(swarm, neighbour->channel, neighbour->is_private);
        }
    }
    return swarm->link_count < most;
}

// Of two channels that cross, the one that the lower id opened stays.
static bool keeps_own_channel(const struct neighbour *neighbour)
{
    return neighbour->is_ours &&
           view_compare(peer_id_bytes(&neighbour->swarm->swarms->options.own_id),
                        peer_id_bytes(&neighbour->contact.id)) < 0;
}

static void admit(struct swarm *swarm, struct join_request *request)
{
    struct swarm_channel *channel = request->channel;
    const struct swarm_greeting greeting = request->join.greeting;
    const struct swarm_contact contact = contact_of_channel(channel, &greeting);
    struct neighbour *neighbour = neighbour_find(swarm, &channel->id);
    join_request_free(request);
    // A peer has one link, so a second fetch of the root there goes without.
    if (neighbour != NULL &&
        (keeps_own_channel(neighbour) || (neighbour->state == NEIGHBOUR_LINKED &&
                                          !neighbour->is_finished && !neighbour->is_seeder))) {
        swarm_channel_lost(channel);
        return;
    }
    if (neighbour != NULL)
        neighbour_unlink(neighbour);
    if (swarm->is_seeder)
        contacts_add(swarm, &contact, greeting.is_private);
    if (!make_room(swarm)) {
        if (neighbour != NULL)
            neighbour_drop(neighbour);
        dismiss(swarm, channel, greeting.is_private);
        return;
    }
    if (neighbour == NULL)
        neighbour = neighbour_new(swarm, &(struct swarm_contact){ .id = channel->id });
    neighbour->channel = channel;
    channel->neighbour = neighbour;
    neighbour_send(neighbour, &(struct swarm_record){ .type = SWARM_WELCOME,
                                                      .welcome = greeting_for(swarm, channel) });
    contacts_introduce(swarm, &channel->id, greeting.is_private, &neighbour->outbox);
    neighbour_link(neighbour, &greeting);
}

static struct swarm *seeder_for(struct swarms *swarms, const struct join_request *request)
{
    LIST_EACH (struct swarm, swarm, &swarms->seeding, link) {
        if (is_for_root(swarm, request))
            return swarm;
    }
    if (swarms->seeding.count == MAX_SEEDED_SWARMS)
        return NULL;
    return swarm_new(swarms, &(struct swarm_options){ .root = request->join.root }, true);
}

// False if the store says to come back later.
static bool answer(struct swarms *swarms, struct join_request *request)
{
    static const struct swarm_pass no_pass;
    const bool is_introduced = sodium_memcmp(&request->join.shown, &no_pass, sizeof no_pass) != 0;
    struct swarm *chosen = NULL;
    bool is_fetching = false;
    LIST_EACH (struct swarm, swarm, &swarms->fetching, link) {
        if (!is_for_root(swarm, request))
            continue;
        is_fetching |= swarm->fetch != NULL;
        if (chosen == NULL && member_admits(swarm, request))
            chosen = swarm;
    }
    if (!is_fetching && (chosen == NULL || !is_introduced)) {
        const enum store_result result = swarms->options.transport->serves(
            swarms->options.context, &swarms->task, &request->join.root);
        if (result == STORE_LATER)
            return false;
        if (result == STORE_DONE)
            chosen = seeder_for(swarms, request);
    }
    if (chosen != NULL)
        admit(chosen, request);
    else
        swarm_channel_lost(request->channel);
    return true;
}

void join_requests_answer(struct swarms *swarms)
{
    LIST_EACH (struct join_request, request, &swarms->requests, link) {
        if (!answer(swarms, request))
            return;
    }
}

void join_requests_refuse(struct swarms *swarms)
{
    LIST_EACH (struct join_request, request, &swarms->requests, link)
        swarm_channel_lost(request->channel);
}
