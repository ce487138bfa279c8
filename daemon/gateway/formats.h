// The headers and the body that go with each kind of content
// (https://specs.ipfs.tech/http-gateways/path-gateway/). Nothing here waits.
#pragma once

#include "daemon/gateway/path_walk.h"
#include "daemon/gateway/query.h"
#include "daemon/http/conditions.h"

// What a request's path led to.
struct resolved_content {
    struct server_request *request;
    const struct query *query;
    const struct path_walk *walk;
    struct block_source *source;
    struct cid cid;
    const struct block *block; // of that CID or its index.html; valid as long as the response
    uint64_t name_ttl_ms;      // of the name, if it was asked for by one
    const char *name;          // the last step that led to it; "" if there is none
    enum http_status status;   // in place of 200, for a site's own error page; else 0

    // Only for a format that reads it as UnixFS.
    enum entry_type type;
    uint64_t size;
    time_t modified;
    struct view link_target;
    const char *media_type; // of a file; NULL if unknown
    bool is_index;          // the file is the index.html of the directory that was asked for
};

// Each fills the request's response.
void respond_with_raw(const struct resolved_content *resolved);
void respond_with_car(const struct resolved_content *resolved);
void respond_with_tar(const struct resolved_content *resolved);
// A JSON or CBOR block, or the reason why the format cannot be had.
void respond_with_document(const struct resolved_content *resolved);
// Also a symlink.
void respond_with_file(const struct resolved_content *resolved);
void respond_with_listing(const struct resolved_content *resolved);
void respond_with_json_listing(const struct resolved_content *resolved);
// Needs only the request, the query and the TTL. The record is borrowed as long as the response.
void respond_with_record(const struct resolved_content *resolved, struct view record);

// The name by which a file's type is told; "" if it has none.
const char *resolved_file_name(const struct resolved_content *resolved);
// Whether the response would start at the file's first byte.
bool resolved_is_read_from_start(const struct resolved_content *resolved);
