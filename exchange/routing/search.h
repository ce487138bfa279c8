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
    struct view value; // to be put; it lasts as long as the search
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
    struct task task;
    struct timer deadline;
    bool is_out_of_time;
    bool has_result; // set by the kind; until then, those who knew nothing are asked again

    struct search_question question; // the main one; its key and subject lie in these
    struct buffer key, subject;
    struct list inquiries; // on their first try; the search is over when none is left
    struct list repeats;   // of the main question, each on its own backoff
    struct timer entry_timeout;
    bool has_asked_for_closest, has_asked_for_autoconf;

    size_t peers_answered, routers_answered;
    struct error silence; // why a DHT peer did not answer, if its status is set
};

void search_init(struct routing_search *search, const struct search_kind *kind,
                 struct routing *routing, const struct routing_scope *scope, uint64_t timeout_ms);
// The main question, which the report is about. Stop asking before the next.
void search_ask(struct routing_search *search, const struct search_question *question);
// A further question, put once.
void search_ask_aside(struct routing_search *search, const struct search_question *question);
void search_stop_asking(struct routing_search *search);
bool search_is_walking_a_dht(const struct routing_search *search);
// Some were asked, and none could be reached.
bool search_has_no_network(const struct routing_search *search);
// Appends "no network: WHY" if nobody answered, else `finding` and how many did.
void search_describe_miss(const struct routing_search *search, const char *finding,
                          struct buffer *out);
// Appends "; a router failed: URL: WHY" for each that did.
void search_describe_failures(const struct routing_search *search, struct buffer *out);
