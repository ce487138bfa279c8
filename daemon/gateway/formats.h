// The headers and the body that go with each kind of content
// (https://specs.ipfs.tech/http-gateways/path-gateway/). Nothing here waits.
#pragma once

#include "daemon/gateway/bodies.h"
#include "daemon/gateway/path_walk.h"

// What a request's path led to.
struct subject {
    struct server_request *request;
    const struct query *query;
    const struct path_walk *trail;
    struct block_source *source;
    struct cid cid;
    const struct block *block; // of that CID or its index.html; valid as long as the response

    // Only for a format that reads it as UnixFS.
    enum entry_type type;
    uint64_t size;
    time_t modified;
    struct view link_target;
    const char *media_type; // of a file; NULL if unknown
    bool is_index;          // the file is the index.html of the directory that was asked for
};

// Each fills the request's response.
void answer_raw(const struct subject *subject);
void answer_car(const struct subject *subject);
void answer_tar(const struct subject *subject);
// A JSON or CBOR block, or the reason why the format cannot be had.
void answer_document(const struct subject *subject);
// Also a symlink.
void answer_file(const struct subject *subject);
void answer_listing(const struct subject *subject);
// Needs only the request and the query. The record is borrowed as long as the response.
void answer_record(const struct subject *subject, struct view record);

// The name by which a file's type is told; "" if it has none.
const char *subject_file_name(const struct subject *subject);
// Whether the response would start at the file's first byte.
bool subject_is_read_from_start(const struct subject *subject);
