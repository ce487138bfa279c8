// A neighbour's life, and the way of its records.
#include "exchange/source/source.h"
#include "exchange/swarm/state.h"

#include <stdlib.h>

enum { REJOIN_MS = 3000 };

struct neighbour *neighbour_find(const struct swarm *swarm, const struct peer_id *id)
{
    LIST_EACH (struct neighbour, neighbour, &swarm->neighbours, link) {
        if (peer_id_equal(&neighbour->contact.id, id))
            return neighbour;
    }
    return NULL;
}

struct neighbour *neighbour_new(struct swarm *swarm, const struct swarm_contact *contact)
{
    const struct swarms_options *node = &swarm->swarms->options;
    struct neighbour *neighbour = NEW(struct neighbour);
    *neighbour = (struct neighbour){ .swarm = swarm, .contact = *contact };
    list_append(&swarm->neighbours, &neighbour->link);
    if (swarm->fetch == NULL)
        return neighbour;
    neighbour->source = node->transport->source(
        node->context, &contact->id, contact->address.length > 0 ? &contact->address : NULL);
    neighbour->audience = AUDIENCE_PRIVATE;
    neighbour->is_in_fetch = true;
    neighbour->is_own_source =
        fetch_reach_of(swarm->fetch, neighbour->source) != FETCH_LACKS_SOURCE;
    if (!neighbour->is_own_source)
        fetch_add_source(swarm->fetch, neighbour->source, neighbour->audience);
    fetch_set_asking(swarm->fetch, neighbour->source, false);
    return neighbour;
}

void neighbour_release_source(struct neighbour *neighbour)
{
    if (neighbour->swarm->fetch != NULL)
        fetch_remove_source(neighbour->swarm->fetch, neighbour->source);
    source_release(neighbour->source);
    neighbour->source = NULL;
    neighbour->is_own_source = false;
}

void neighbour_free(struct neighbour *neighbour)
{
    neighbour_unlink(neighbour);
    neighbour_release_source(neighbour);
    list_remove(&neighbour->link);
    free(neighbour);
}

void neighbour_flush(struct neighbour *neighbour)
{
    if (neighbour->outbox.length > 0 && !neighbour->is_broken)
        neighbour->is_broken = !neighbour->swarm->swarms->options.transport->send(
            neighbour->channel, buffer_view(&neighbour->outbox));
    neighbour->outbox.length = 0;
}

void neighbour_send(struct neighbour *neighbour, const struct swarm_record *record)
{
    swarm_record_append(&neighbour->outbox, record);
    if (neighbour->outbox.length >= SWARM_MAX_MESSAGE_BYTES / 2)
        neighbour_flush(neighbour);
    swarm_wake(neighbour->swarm);
}

void neighbour_signal(struct neighbour *neighbour, enum swarm_record_type type)
{
    neighbour_send(neighbour, &(struct swarm_record){ .type = type });
}

void neighbour_name_block(struct neighbour *neighbour, enum swarm_record_type type, uint32_t key)
{
    neighbour_send(neighbour, &(struct swarm_record){ .type = type, .block.key = key });
}

struct swarm_greeting greeting_for(const struct swarm *swarm, struct swarm_channel *channel)
{
    return (struct swarm_greeting){
        .is_seeder = swarm->is_seeder,
        .is_private = swarm->options.is_private,
        .port = swarm->is_seeder ? 0 : swarm->swarms->options.transport->port(channel),
        .pass = swarm->pass,
    };
}

void neighbour_link(struct neighbour *neighbour, const struct swarm_greeting *greeting)
{
    struct swarm *swarm = neighbour->swarm;
    for (neighbour->slot = 0; swarm->slots[neighbour->slot] != NULL;)
        neighbour->slot++;
    swarm->slots[neighbour->slot] = neighbour;
    swarm->link_count++;
    neighbour->state = NEIGHBOUR_LINKED;
    neighbour->contact = contact_of_channel(neighbour->channel, greeting);
    neighbour->is_seeder = neighbour->is_ours && greeting->is_seeder;
    neighbour->is_private = greeting->is_private;
    offers_review_neighbour(neighbour);
    // A member of a public swarm passes on only public blocks.
    if (swarm->fetch != NULL && !swarm->options.is_private && !greeting->is_seeder)
        fetch_add_source(swarm->fetch, neighbour->source, AUDIENCE_PUBLIC);
    if (swarm->fetch != NULL)
        wants_send_all(neighbour);
    else if (!swarm->is_seeder)
        neighbour_signal(neighbour, SWARM_FINISHED);
    swarm_note_news(swarm);
}

void neighbour_unlink(struct neighbour *neighbour)
{
    struct swarm *swarm = neighbour->swarm;
    if (neighbour->state == NEIGHBOUR_LINKED) {
        offers_withdraw_all(neighbour);
        swarm_blocks_forget_neighbour(neighbour);
        swarm->slots[neighbour->slot] = NULL;
        swarm->link_count--;
        contacts_remove(swarm, &neighbour->contact.id);
    }
    if (neighbour->channel != NULL)
        swarm->swarms->options.transport->close(neighbour->channel);
    buffer_fini(&neighbour->outbox);
    *neighbour = (struct neighbour){ .swarm = swarm,
                                     .link = neighbour->link,
                                     .contact = neighbour->contact,
                                     .state = NEIGHBOUR_OUTSIDE,
                                     .due_ms = swarm_now_ms(swarm) + REJOIN_MS,
                                     .source = neighbour->source,
                                     .audience = neighbour->audience,
                                     .is_own_source = neighbour->is_own_source,
                                     .is_trusted = neighbour->is_trusted,
                                     .is_in_fetch = neighbour->is_in_fetch,
                                     .was_outside = true };
    swarm_note_news(swarm);
}

void neighbour_drop(struct neighbour *neighbour)
{
    if (neighbour->is_own_source)
        neighbour_unlink(neighbour);
    else
        neighbour_free(neighbour);
}

// Each of these returns false to end the channel.

static bool take_answer(struct neighbour *neighbour, const struct swarm_record *record)
{
    const struct swarm *swarm = neighbour->swarm;
    if (record->type != SWARM_WELCOME || swarm->link_count == SWARM_SLOTS ||
        (!record->welcome.is_seeder && record->welcome.is_private != swarm->options.is_private))
        return false;
    neighbour_link(neighbour, &record->welcome);
    return true;
}

static bool take_record(struct neighbour *neighbour, const struct swarm_record *record)
{
    neighbour->swarm->has_news |= record->type < SWARM_WANT;
    if (record->type == SWARM_CONTACT) {
        contacts_take(neighbour, &record->contact);
        return true;
    }
    if (neighbour->state != NEIGHBOUR_LINKED)
        return take_answer(neighbour, record);
    switch (record->type) {
    case SWARM_JOIN:
    case SWARM_WELCOME:
    case SWARM_FULL:
        return false;
    case SWARM_MORE_CONTACTS:
        neighbour_flush(neighbour);
        contacts_introduce(neighbour->swarm, &neighbour->contact.id, neighbour->is_private,
                           &neighbour->outbox);
        break;
    case SWARM_ASK_FREELY:
    case SWARM_AWAIT_OFFERS:
        neighbour->is_free = neighbour->is_seeder && record->type == SWARM_ASK_FREELY;
        break;
    case SWARM_FINISHED:
        if (neighbour->is_finished)
            return false;
        neighbour->is_finished = true;
        offers_withdraw_all(neighbour);
        offers_review_neighbour(neighbour);
        break;
    case SWARM_OFFER:
        wants_take_offer(neighbour, record->block.key);
        break;
    default:
        offers_take_record(neighbour, record);
    }
    return true;
}

// An introduced peer that has no room for us is not worth a connection.
static void take_dismissal(struct neighbour *neighbour)
{
    if (neighbour->is_own_source) {
        neighbour_unlink(neighbour);
        neighbour->state = NEIGHBOUR_DISMISSED;
        return;
    }
    const struct swarms_options *node = &neighbour->swarm->swarms->options;
    const struct peer_id id = neighbour->contact.id;
    struct source *source = neighbour->source != NULL ? source_retain(neighbour->source) : NULL;
    neighbour_free(neighbour);
    if (source != NULL && source->references == 1)
        node->transport->hang_up(node->context, &id);
    source_release(source);
}

void swarm_channel_receive(struct swarm_channel *channel, struct view message)
{
    struct neighbour *neighbour = channel->neighbour;
    struct swarm_record record = { 0 };
    if (neighbour == NULL) {
        if (channel->request == NULL && swarm_record_take(&message, &record) &&
            record.type == SWARM_JOIN)
            join_request_new(channel, &record.join);
        else
            swarm_channel_lost(channel);
        return;
    }
    swarm_wake(neighbour->swarm);
    while (message.length > 0) {
        if (swarm_record_take(&message, &record) && take_record(neighbour, &record))
            continue;
        if (record.type == SWARM_FULL)
            take_dismissal(neighbour);
        else
            neighbour_drop(neighbour);
        return;
    }
}

void swarm_channel_lost(struct swarm_channel *channel)
{
    if (channel->neighbour != NULL) {
        neighbour_drop(channel->neighbour);
        return;
    }
    join_request_free(channel->request);
    channel->swarms->options.transport->close(channel);
}
