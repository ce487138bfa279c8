// What the searches for providers and for names share: a deadline, and the putting of one question
// to every DHT and router of its targets. Answers only change a search's state; its caller hears of
// them from `step`, where it is safe to be cancelled.
#pragma once

#include "exchange/routing/delegated/router.h"
#include "exchange/routing/routing_state.h"
#include "exchange/routing/search_targets.h"

struct search_question {
    enum dht_message_type type;
    struct view key;
    enum router_question for_routers;
    const char *subject;
};

struct search_kind {
    // Returning false ends that lookup. `source` is "dht" or "lan-dht".
    bool (*dht_reply)(struct routing_search *search, enum dht_message_type type, struct view key,
                      const struct dht_message *reply, enum reach reach, const char *source);
    void (*router_peer)(struct routing_search *search, enum router_question question,
                        const struct router_peer *peer);
    void (*ipns_record)(struct routing_search *search, struct view record);
    // Runs after a wake of the task, the end of an inquiry, and the deadline.
    void (*step)(struct routing_search *search);
    void (*free)(struct routing_search *search);
};

struct routing_search {
    const struct search_kind *kind;
    struct routing *routing;
    struct search_targets targets;
    struct dht_pair named;
    struct list inquiries; // lookups and router queries in progress
    struct task task;
    struct timer deadline;
    bool is_out_of_time;
    size_t peers_answered, routers_answered;
    struct error refusal; // of a router that was reached, if its status is set
    struct error silence; // why someone did not answer, if its status is set
};

void search_init(struct routing_search *search, const struct search_kind *kind,
                 struct routing *routing, const struct routing_scope *scope, uint64_t timeout_ms);
void search_ask(struct routing_search *search, const struct search_question *question);
void search_stop_asking(struct routing_search *search);
// Some were asked, and none could be reached.
bool search_has_no_network(const struct routing_search *search);
// Appends "no network: WHY" if nobody answered, else `finding` and how many did.
void search_describe_miss(const struct routing_search *search, const char *finding,
                          struct buffer *out);
