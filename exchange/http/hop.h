// One exchange with one server: a request, or one of its redirects. This is where libcurl is told
// what to do and where every connection meets the address filter; client.c drives it.
#pragma once

#include "exchange/http/client.h"
#include "exchange/http/libcurl.h"

struct hop {
    // The owner's.
    const struct http_options *options;
    enum reach reach;
    bool (*body)(struct hop *hop, struct view bytes); // false ends the transfer

    CURLU *url;
    char *url_host, *port; // as libcurl spells them
    char *host;            // without an IPv6 address's brackets
    bool is_https;
    const char *proxy;      // NULL for a direct connection
    const char *connect_ip; // NULL to ask DNS
    CURL *easy;
    struct curl_slist *headers, *addresses, *connect_to;
    struct http_response response;
    char content_type[128];
    uint64_t body_bytes;
    bool opened_socket, server_is_public;
    bool is_compressed;
    const char *refused_encoding; // why, or NULL
    char refused_ip[64];
    char curl_message[CURL_ERROR_SIZE];
};

// `previous` is the hop that redirected here, or NULL. The hop needs hop_fini even after a failure.
MUST_CHECK bool hop_aim(struct hop *hop, const char *url, const struct hop *previous,
                        struct error *error);
bool hop_needs_addresses(const struct hop *hop);
// Makes `easy`. `answer` is NULL if no addresses are needed.
MUST_CHECK bool hop_prepare(struct hop *hop, const struct dns_answer *answer, struct error *error);
// Completes `response` once libcurl is done. *redirect is NULL, or lives as long as the hop.
MUST_CHECK bool hop_conclude(struct hop *hop, CURLcode code, const char **redirect,
                             struct error *error);
void hop_fini(struct hop *hop);
