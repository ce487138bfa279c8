#include "exchange/p2p/address/dnsaddr.h"

#include <stdlib.h>

enum { MAX_NAMES = 8 }; // a record may lead to another name, or back to its own

struct dnsaddr_search {
    struct link link;
    struct dns *dns;
    dnsaddr_callback *done;
    void *context;
    struct dns_query *query;
    struct multiaddr names[MAX_NAMES]; // asked for one by one
    size_t name_count, names_answered;
    struct peer_id ids[DNSADDR_MAX_PEERS];
    size_t id_count;
    struct error error;
};

struct dns_query *dnsaddr_find_records(struct dns *dns, const struct multiaddr *address,
                                       dns_callback *done, void *context)
{
    struct endpoint endpoint;
    char *name =
        memory_printf("_dnsaddr.%s", multiaddr_endpoint(address, &endpoint) ? endpoint.name : "");
    struct dns_query *query = dns_find_texts(dns, name, done, context);
    free(name);
    return query;
}

static void add_id(struct dnsaddr_search *search, const struct peer_id *id)
{
    for (size_t i = 0; i < search->id_count; i++)
        if (peer_id_equal(&search->ids[i], id))
            return;
    if (search->id_count < DNSADDR_MAX_PEERS)
        search->ids[search->id_count++] = *id;
}

static void on_records(void *context, const struct dns_answer *answer)
{
    struct dnsaddr_search *search = context;
    if (answer->error != NULL)
        search->error = *answer->error;
    for (size_t i = 0; i < answer->texts.count; i++) {
        struct multiaddr address;
        struct peer_id id;
        if (!multiaddr_parse_dnsaddr(view_of_string(answer->texts.items[i]), &address))
            continue;
        if (multiaddr_take_peer(&address, &id))
            add_id(search, &id);
        else if (multiaddr_is_dnsaddr(&address) && search->name_count < MAX_NAMES)
            search->names[search->name_count++] = address;
    }
    if (++search->names_answered < search->name_count) {
        search->query = dnsaddr_find_records(search->dns, &search->names[search->names_answered],
                                             on_records, search);
        return;
    }
    error_prefix(&search->error, "%s", multiaddr_format(&search->names[0]).text);
    list_remove(&search->link);
    search->done(search->context, &search->names[0], search->ids, search->id_count,
                 search->id_count == 0 ? &search->error : NULL);
    free(search);
}

void dnsaddr_find_peers(struct list *searches, struct dns *dns, const struct multiaddr *address,
                        dnsaddr_callback *done, void *context)
{
    struct dnsaddr_search *search = NEW(struct dnsaddr_search);
    *search = (struct dnsaddr_search){
        .dns = dns, .done = done, .context = context, .names = { *address }, .name_count = 1
    };
    error_set(&search->error, STATUS_NOT_FOUND, "none of its dnsaddr records ends in /p2p/ID");
    search->query = dnsaddr_find_records(dns, address, on_records, search);
    list_append(searches, &search->link);
}

void dnsaddr_cancel_all(struct list *searches)
{
    LIST_EACH (struct dnsaddr_search, search, searches, link) {
        dns_cancel(search->query);
        list_remove(&search->link);
        free(search);
    }
}
