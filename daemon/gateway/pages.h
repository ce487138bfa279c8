// What the gateway itself writes about content.
#pragma once

#include "daemon/gateway/query.h"

// Part of their ETags: raise it when one of them changes.
#define PAGES_VERSION "2"
enum { LISTING_PAGE_ENTRIES = 2000 };

// A directory as a page. `query` is borrowed.
struct byte_stream *html_listing_new(struct block_source *source, const struct cid *directory,
                                     const struct query *query);
// The whole directory as JSON, for which it reads the first block of each entry.
struct byte_stream *json_listing_new(struct block_source *source, const struct cid *directory);
// A dag-cbor or dag-json block and its links, for a browser.
void block_page_append(struct buffer *html, const struct block *block, const struct query *query);
