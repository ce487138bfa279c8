// A site's rules for paths that it lacks
// (https://specs.ipfs.tech/http-gateways/web-redirects-file/).
#pragma once

#include "daemon/gateway/query.h"

enum { REDIRECTS_FILE_MAX_BYTES = 64 << 10, REDIRECT_MAX_URL_BYTES = 8192 };

struct site_redirect {
    enum http_status status; // HTTP_UNDECIDED if no rule matches
    struct buffer to;        // for a 3xx a URL, safe in a header; else a path within the site
};

// Checks every rule, and applies the first that matches the query's path. `redirect` starts as all
// zeroes, and the caller finishes its buffer. Fails with STATUS_FAILED.
MUST_CHECK bool redirects_file_apply(struct view file, const struct query *query,
                                     struct site_redirect *redirect, struct error *error);
