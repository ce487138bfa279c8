#include "exchange/p2p/host/observed.h"

#include "exchange/p2p/address/circuit_address.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MAX_TALLIED = 32 }; // behind a symmetric NAT, each peer sees another

struct observed_tally {
    const struct multiaddr *address;
    size_t votes;
};

void observed_note(struct connection *connection, struct view address)
{
    struct multiaddr observed;
    struct peer_id id;
    struct error ignored;
    if (connection->is_from_listening_port && multiaddr_decode(address, &observed, &ignored) &&
        !multiaddr_take_peer(&observed, &id) && multiaddr_is_public_ip(&observed) &&
        transport_rank(&observed) == transport_rank(&connection->remote))
        connection->observed = observed;
}

static int most_votes_first(const void *a, const void *b)
{
    const struct observed_tally *first = a, *second = b;
    return (first->votes < second->votes) - (first->votes > second->votes);
}

size_t host_observed_addresses(const struct host *host, struct multiaddr *out, size_t capacity)
{
    struct observed_tally tallies[MAX_TALLIED];
    size_t count = 0;
    LIST_EACH (struct connection, connection, &host->connections, link) {
        if (connection->observed.length == 0)
            continue;
        size_t i = 0;
        while (i < count && !multiaddr_equal(tallies[i].address, &connection->observed))
            i++;
        if (i < count)
            tallies[i].votes++;
        else if (count < MAX_TALLIED)
            tallies[count++] = (struct observed_tally){ &connection->observed, 1 };
    }
    qsort(tallies, count, sizeof tallies[0], most_votes_first);
    count = MIN(count, capacity);
    for (size_t i = 0; i < count; i++)
        out[i] = *tallies[i].address;
    return count;
}
