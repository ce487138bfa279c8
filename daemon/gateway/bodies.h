// The bodies that are read from a DAG. Each has the source to itself until it is freed, and copies
// its other arguments.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "daemon/gateway/query.h"
#include "daemon/http/conditions.h"

// The range is not empty.
struct response_body *file_body_new(struct block_source *source, const struct cid *file,
                                    struct byte_range range);

struct car_plan {
    const struct cid *root;
    struct view proof; // the binary CIDs of the blocks on the way to it
    enum dag_scope scope;
    bool duplicates;
    struct byte_range range; // with DAG_SCOPE_ENTITY, of a file; length 0 for all the rest
};

struct response_body *car_body_new(struct block_source *source, const struct car_plan *plan);

// The archive has one top entry, named by the CID.
struct response_body *tar_body_new(struct block_source *source, const struct cid *root);

// Part of a listing's ETag: raise it when the page changes.
#define LISTING_VERSION "1"
enum { LISTING_PAGE_ENTRIES = 2000 };

// An HTML page. `query` is borrowed.
struct response_body *listing_body_new(struct block_source *source, const struct cid *directory,
                                       const struct query *query);
