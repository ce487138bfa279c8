#include "exchange/kept_peers.h"

#include "exchange/p2p/address/dnsaddr.h"
#include "runtime/base/backoff.h"
#include "runtime/base/log.h"

#include <stdlib.h>

enum { FIRST_REDIAL_MS = 1000, LONGEST_REDIAL_MS = 60000 };

struct kept_peer {
    struct link link;
    struct host *host;
    struct peer_address peer;
    struct list id_search;
    struct dial *dial;
    struct timer check;
    uint32_t failures; // in a row
};

static void on_redialled(void *context, const struct error *error)
{
    struct kept_peer *kept = context;
    kept->dial = NULL;
    if (error != NULL && kept->failures == 0)
        log_warn("%s; will keep trying", error->message);
    kept->failures = error == NULL ? 0 : kept->failures + 1;
    timer_start(&kept->check, backoff_delay(FIRST_REDIAL_MS, kept->failures, LONGEST_REDIAL_MS));
}

// Each of the name's peers gets an entry of its own.
static void on_ids_found(void *context, const struct multiaddr *address, const struct peer_id *ids,
                         size_t count, const struct error *error)
{
    struct kept_peer *kept = context;
    if (error != NULL)
        on_redialled(kept, error);
    for (size_t i = 0; i < count; i++)
        kept_peers_add(kept->link.list, kept->check.runtime, kept->host,
                       &(struct peer_address){ ids[i], *address });
}

static void check_kept_peer(struct timer *timer)
{
    struct kept_peer *kept = CONTAINER_OF(timer, struct kept_peer, check);
    if (kept->peer.id.length == 0)
        dnsaddr_find_peers(&kept->id_search, host_dns(kept->host), &kept->peer.address,
                           on_ids_found, kept);
    else
        kept->dial = host_dial(kept->host, &kept->peer.id, &kept->peer.address, 1, REACH_ANYWHERE,
                               on_redialled, kept);
}

void kept_peers_add(struct list *peers, struct runtime *runtime, struct host *host,
                    const struct peer_address *peer)
{
    struct kept_peer *kept = NEW(struct kept_peer);
    *kept = (struct kept_peer){ .host = host, .peer = *peer };
    list_append(peers, &kept->link);
    host_keep(host, &peer->id);
    timer_init(&kept->check, runtime, check_kept_peer);
    timer_start(&kept->check, 0);
}

void kept_peers_fini(struct list *peers)
{
    for (struct kept_peer *kept; (kept = LIST_POP(peers, struct kept_peer, link)) != NULL;) {
        if (kept->dial != NULL)
            dial_cancel(kept->dial);
        dnsaddr_cancel_all(&kept->id_search);
        timer_stop(&kept->check);
        host_unkeep(kept->host, &kept->peer.id);
        free(kept);
    }
}
