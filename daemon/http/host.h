// What a request's Host says about who may be asking.
#pragma once

enum host_kind {
    HOST_LOOPBACK, // by its address
    HOST_LOCALHOST,
    HOST_SITE,    // ROOT.ipfs.localhost or NAME.ipns.localhost
    HOST_FOREIGN, // anything else, which a stranger's DNS may have pointed at us
};

struct http_host {
    enum host_kind kind;
    const char *text; // the whole header
    const char *port; // ":PORT" or ""
};

// A request without the header does not come from a browser, and counts as HOST_LOOPBACK.
struct http_host http_host_of(const char *header_or_null);
