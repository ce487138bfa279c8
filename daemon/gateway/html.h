// What the gateway's own pages share. They have no scripts and no outside assets.
#pragma once

#include "daemon/gateway/query.h"

#define HTML_POLICY "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

enum { HTML_MAX_NAME_BYTES = 1024 };

// All up to and including <body>.
void html_append_start(struct buffer *html, struct view title);
// A publisher's bytes as text, cut at `max_bytes`.
void html_append_text(struct buffer *html, struct view raw, size_t max_bytes);
// `label` is safe HTML. It is a link unless this origin has no way to other roots.
void html_append_cid_link(struct buffer *html, const struct query *query, const struct cid *cid,
                          const char *label);
