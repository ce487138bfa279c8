// A request for content, from its URL to the first bytes of its body. Whatever fails up to there is
// a status with a reason.
#pragma once

#include "daemon/gateway/media_type.h"
#include "daemon/gateway/query.h"
#include "daemon/gateway/request_source.h"
#include "daemon/gateway/ttl_cache.h"

// What the requests share.
struct content_service {
    struct core *core;
    struct fetch_scope scope;
    bool fetches; // else it has the store alone, and the names of its http-site setting
    // A public daemon's gateway on loopback: for its users, but not for the web pages that they
    // visit.
    bool guards_private_content;
    uint64_t removed_pins; // as of the steps that are cached
    struct media_types *media_types;
    struct read_ahead_pool read_ahead;
    struct ttl_cache names, steps;
};

MUST_CHECK bool content_service_init(struct content_service *service, struct core *core,
                                     bool fetches, bool is_loopback, struct error *error);
// Every request must have been released.
void content_service_fini(struct content_service *service);

// The first call, and then the later ones. True once the response is ready.
bool content_start(struct content_service *service, struct server_request *request,
                   struct web_origin origin);
bool content_continue(struct server_request *request);
void content_release(struct server_request *request);
