// The base URLs of gateways and routers, as people type and paste them. Needs no libcurl.
#pragma once

#include "runtime/base/bytes.h"

// Fails with STATUS_USAGE unless the text is an http or https URL with a host.
MUST_CHECK bool http_url_check(const char *url, struct error *error);

// For a URL that passed the check: what to put before "/ipfs/CID" or "/routing/v1/...". Drops the
// spaces around it, a query, final slashes and a pasted /ipfs/, /ipns/ or /routing/v1 suffix.
struct view http_url_base(const char *url);

// For messages: a copy, which the caller frees, without "user:password@".
char *http_url_without_user(struct view url);
