// A directory as a page of HTML.
#pragma once

#include "daemon/gateway/query.h"

// Part of a listing's ETag: raise it when the page changes.
#define LISTING_VERSION "1"
enum { LISTING_PAGE_ENTRIES = 2000 };

// `query` is borrowed.
struct byte_stream *listing_body_new(struct block_source *source, const struct cid *directory,
                                     const struct query *query);
