// One question of a search, put to one DHT or router. The main question is put again, on the
// inquiry's own backoff, so that one slow router does not decide how often the others are asked.
#pragma once

#include "exchange/routing/dht/dht_put.h"
#include "exchange/routing/search.h"

struct inquiry {
    struct link link; // in one of the search's lists
    struct routing_search *search;
    struct search_question question; // its key and subject lie in these
    struct buffer key, subject;
    struct dht *dht;      // or else:
    struct router router; // whose URL is `url`
    char *url;

    struct dht_lookup *lookup;
    struct dht_put *put;
    struct router_query *query;
    struct timer backoff;
    uint32_t tries; // that have ended
    bool is_main, was_answered;
    struct error failure; // of a router's last try, if its status is set
};

// Both do nothing where there is nobody to answer that question.
void inquire_of_dht(struct routing_search *search, struct dht *dht,
                    const struct search_question *question);
void inquire_of_router(struct routing_search *search, const struct router *router,
                       const struct search_question *question);
void inquiry_free(struct inquiry *inquiry);

const char *dht_source_name(enum dht_kind kind);
// A copy that lasts as long as the buffers.
struct search_question search_question_copy(const struct search_question *question,
                                            struct buffer *key, struct buffer *subject);
