// A trustless gateway (https://specs.ipfs.tech/http-gateways/trustless-gateway/) as a source of
// blocks: one GET for each raw block, many at once, each checked against its CID. Directories of
// small blocks come as CARs: see car_requests.h.
#pragma once

#include "exchange/http/client.h"
#include "exchange/http/url.h"
#include "exchange/source/source.h"

struct gateway_route {
    const char *url;
    enum reach reach;
    const struct proxies *proxies; // these two as in struct http_options
    const char *connect_ip;
};

// Returns a reference to the one source for that route. It contacts nothing until it is asked for
// a block, which is also when a URL that http_url_check would refuse is reported.
struct source *http_gateway_source(struct http_client *client, struct gateway_route route);
