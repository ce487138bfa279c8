// What a request for content asks, from its Host, its target and its Accept header.
#pragma once

#include "daemon/gateway/origin.h"
#include "daemon/http/server.h"

enum format {
    FORMAT_DEFAULT,
    FORMAT_RAW,
    FORMAT_CAR,
    FORMAT_TAR,
    FORMAT_JSON,
    FORMAT_CBOR,
    FORMAT_DAG_JSON,
    FORMAT_DAG_CBOR,
    FORMAT_IPNS_RECORD,
    FORMAT_COUNT,
};

struct format_names {
    const char *name; // in ?format=
    const char *media_type;
};

extern const struct format_names formats[FORMAT_COUNT];

struct car_query {
    enum dag_scope scope;
    bool duplicates, any_order;
    int64_t from, to; // inclusive; a negative one counts from the end
};

struct query {
    struct ref ref;
    char *root; // "/ipfs/CID" or "/ipns/NAME"
    struct web_origin origin;
    bool has_own_origin; // the root is in the host
    bool ends_in_slash;
    const char *arguments; // as they came, with their "?"; or ""

    enum format format;
    bool is_negotiated; // the format is from Accept
    struct car_query car;
    const char *file_name; // or NULL
    bool download, only_if_cached, accepts_html;
    uint64_t page; // of a listing, from 1
};

#define LABEL_TOO_LONG "CID incompatible with DNS label length limit of 63"

// Borrows from the request. Fails with STATUS_USAGE; the query must be finished either way.
MUST_CHECK bool query_parse(const struct server_request *request, struct web_origin origin,
                            struct query *query, struct error *error);
void query_fini(struct query *query);
// The caller frees it.
char *query_root_of(const struct ref *ref);

// Append the path in the form of a URL: the steps below the root, and all of it on this origin.
void query_append_steps(const struct query *query, struct buffer *out);
void query_append_path(const struct query *query, struct buffer *out);
// Appends text that is meant as part of a URL, encoding only the bytes that no URL may hold.
void append_url_text(struct buffer *out, struct view text);
