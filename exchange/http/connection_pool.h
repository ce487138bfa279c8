// libcurl's connections, and the sockets and timer that drive them. There is one pool for each
// proxy, because libcurl would reuse a tunnel that was opened with another user's password.
#pragma once

#include "exchange/http/libcurl.h"
#include "runtime/async/runtime.h"
#include "runtime/base/table.h"

// All zeroes is one that is in no pool.
struct pooled_transfer {
    struct link link;
    CURL *easy;
};

struct connection_pools {
    struct runtime *runtime;
    // Neither is called inside the functions below. After `broke`, libcurl cannot go on with the
    // transfer, which must be removed at once.
    void (*ended)(struct pooled_transfer *transfer, CURLcode code);
    void (*broke)(struct pooled_transfer *transfer, CURLMcode code);
    struct table by_proxy;
};

// Sets CURLOPT_PRIVATE. The transfer needs removing even after a failure.
MUST_CHECK CURLMcode pooled_transfer_add(struct connection_pools *pools, const char *proxy_or_null,
                                         struct pooled_transfer *transfer, CURL *easy);
void pooled_transfer_remove(struct pooled_transfer *transfer);
// Every transfer must have been removed. The loop runs until the sockets are closed.
void connection_pools_fini(struct connection_pools *pools);
