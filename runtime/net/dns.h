// DNS on the loop, with c-ares. Nothing is set up until the first query.
#pragma once

#include "runtime/async/runtime.h"
#include "runtime/base/string_list.h"

#include <sys/socket.h>

struct dns;
struct dns_query;

// `server` is "IP[:PORT]", or NULL for the system's.
struct dns *dns_new(struct runtime *runtime, const char *server);
// Every query must have ended or been cancelled.
void dns_close(struct dns *dns);

struct dns_answer {
    const struct error *error; // NULL on success
    const struct sockaddr_storage *addresses;
    size_t address_count;
    struct string_list texts; // one for each TXT record, its pieces joined
    uint64_t ttl_ms;          // of the texts
};

// Called once, within a bounded time and never inside the call that started the query, which is
// gone afterwards.
typedef void dns_callback(void *context, const struct dns_answer *answer);

// `family` is AF_INET, AF_INET6 or AF_UNSPEC. Honours /etc/hosts.
struct dns_query *dns_find_addresses(struct dns *dns, const char *name, int family,
                                     dns_callback *done, void *context);
struct dns_query *dns_find_texts(struct dns *dns, const char *name, dns_callback *done,
                                 void *context);
// The callback is not called.
void dns_cancel(struct dns_query *query);

// Adds a reply's TXT records, but none with a NUL, which would pass for its first part. Returns
// c-ares's status.
int dns_texts_decode(struct view reply, struct string_list *texts);
// Of a reply's answers, aliases included; 0 if it has none or is malformed.
uint64_t dns_least_ttl_ms(struct view reply);
