// The lives of a node's swarms, and their one task.
#include "exchange/source/source.h"
#include "exchange/swarm/state.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>

enum {
    TICK_MS = 100,
    NEEDED_MS = 1000,     // a neighbour that is silent for longer can do without us
    LINGER_MS = 10000,    // how long a node that runs on anyway waits for late neighbours
    MAX_JOIN_SOURCES = 16 // the rest are plain sources
};

void swarm_wake(struct swarm *swarm)
{
    if (swarm->due.list == NULL)
        list_append(&swarm->swarms->due, &swarm->due);
    task_wake(&swarm->swarms->task);
}

void swarm_note_news(struct swarm *swarm)
{
    swarm->has_news = true;
    swarm_wake(swarm);
}

size_t swarm_random_below(struct swarm *swarm, size_t bound)
{
    uint64_t *state = &swarm->swarms->options.seed;
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % bound;
}

static void on_tick(struct timer *timer)
{
    swarm_note_news(CONTAINER_OF(timer, struct swarm, tick));
    timer_start(timer, TICK_MS);
}

struct swarm *swarm_new(struct swarms *swarms, const struct swarm_options *options, bool is_seeder)
{
    struct swarm *swarm = NEW(struct swarm);
    *swarm = (struct swarm){ .swarms = swarms, .options = *options, .is_seeder = is_seeder };
    if (!is_seeder)
        randombytes_buf(&swarm->pass, sizeof swarm->pass);
    list_prepend(is_seeder ? &swarms->seeding : &swarms->fetching, &swarm->link);
    timer_init(&swarm->tick, swarms->runtime, on_tick);
    timer_start(&swarm->tick, TICK_MS);
    return swarm;
}

static void swarm_free(struct swarm *swarm)
{
    assert(swarm->fetch == NULL);
    LIST_EACH (struct neighbour, neighbour, &swarm->neighbours, link)
        neighbour_free(neighbour);
    swarm_blocks_free(swarm);
    timer_stop(&swarm->tick);
    list_remove(&swarm->link);
    list_remove(&swarm->due);
    free(swarm->contacts);
    free(swarm);
}

struct swarm *swarm_join(struct swarms *swarms, struct fetch *fetch,
                         const struct swarm_options *options)
{
    struct swarm *swarm = swarm_new(swarms, options, false);
    swarm->fetch = fetch;
    fetch_set_swarm(fetch, &swarm_fetch_events, swarm);
    return swarm;
}

void swarm_add_source(struct swarm *swarm, const struct peer_id *id, struct source *source,
                      enum audience audience)
{
    struct neighbour *neighbour = neighbour_find(swarm, id);
    if (neighbour == NULL && swarm->source_count == MAX_JOIN_SOURCES)
        return;
    if (neighbour == NULL) {
        neighbour = NEW(struct neighbour);
        *neighbour = (struct neighbour){ .swarm = swarm,
                                         .contact.id = *id,
                                         .source = source_retain(source) };
        list_append(&swarm->neighbours, &neighbour->link);
        swarm->source_count++;
        fetch_set_asking(swarm->fetch, source, !swarm->options.awaits_answers);
    }
    neighbour->is_own_source = neighbour->is_trusted = neighbour->is_in_fetch = true;
    neighbour->audience = audience;
    swarm_note_news(swarm);
}

void swarm_leave(struct swarm *swarm)
{
    fetch_set_swarm(swarm->fetch, NULL, NULL);
    swarm->fetch = NULL;
    swarm->needed_ms = swarm_now_ms(swarm);
    wants_forget_all(swarm);
    LIST_EACH (struct neighbour, neighbour, &swarm->neighbours, link) {
        neighbour_release_source(neighbour);
        if (neighbour->state == NEIGHBOUR_LINKED)
            neighbour_signal(neighbour, SWARM_FINISHED);
        else
            neighbour_free(neighbour);
    }
    swarm_wake(swarm);
}

static size_t count_takers(const struct swarm *swarm)
{
    size_t count = 0;
    LIST_EACH (struct neighbour, neighbour, &swarm->neighbours, link)
        count += !neighbour->is_seeder && !neighbour->is_finished;
    return count;
}

bool swarms_are_needed(const struct swarms *swarms)
{
    LIST_EACH (struct swarm, swarm, &swarms->fetching, link) {
        if (swarm->fetch == NULL && count_takers(swarm) > 0 &&
            (swarm->window.offers.count > 0 || swarm_now_ms(swarm) - swarm->needed_ms < NEEDED_MS))
            return true;
    }
    return false;
}

// Offers would only slow a taker that has nobody to share the seeder with.
static void choose_pace(struct swarm *seeder)
{
    const bool is_free = count_takers(seeder) == 1;
    LIST_EACH (struct neighbour, neighbour, &seeder->neighbours, link) {
        if (neighbour->is_free == is_free || neighbour->is_finished)
            continue;
        neighbour->is_free = is_free;
        neighbour_signal(neighbour, is_free ? SWARM_ASK_FREELY : SWARM_AWAIT_OFFERS);
        offers_review_neighbour(neighbour);
    }
}

static void take_turn(struct swarm *swarm)
{
    const bool is_finished = swarm->fetch == NULL && !swarm->is_seeder;
    LIST_EACH (struct neighbour, neighbour, &swarm->neighbours, link) {
        if (neighbour->is_broken || (is_finished && neighbour->is_finished))
            neighbour_drop(neighbour);
    }
    if (swarm->fetch != NULL) {
        if (swarm->has_news)
            sources_review(swarm);
        swarm->has_news = false;
    } else if (swarm->neighbours.count == 0 ||
               (is_finished && swarm->window.offers.count == 0 &&
                swarm_now_ms(swarm) - swarm->needed_ms > LINGER_MS)) {
        swarm_free(swarm);
        return;
    }
    if (swarm->is_seeder)
        choose_pace(swarm);
    offers_make(swarm);
    LIST_EACH (struct neighbour, neighbour, &swarm->neighbours, link)
        neighbour_flush(neighbour);
    list_remove(&swarm->due);
}

static void step(struct task *task)
{
    struct swarms *swarms = CONTAINER_OF(task, struct swarms, task);
    join_requests_answer(swarms);
    while (swarms->due.count > 0)
        take_turn(LIST_FIRST_OF(&swarms->due, struct swarm, due));
}

struct swarms *swarms_new(struct runtime *runtime, const struct swarms_options *options)
{
    struct swarms *swarms = NEW(struct swarms);
    *swarms = (struct swarms){ .runtime = runtime, .options = *options };
    task_init(&swarms->task, runtime, step);
    return swarms;
}

void swarms_free(struct swarms *swarms)
{
    join_requests_refuse(swarms);
    LIST_EACH (struct swarm, swarm, &swarms->fetching, link)
        swarm_free(swarm);
    LIST_EACH (struct swarm, swarm, &swarms->seeding, link)
        swarm_free(swarm);
    task_cancel(&swarms->task);
    free(swarms);
}
