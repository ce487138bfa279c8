// The redirects that follow from a URL alone, before any content is looked at.
#pragma once

#include "daemon/gateway/query.h"

// Sends a site to its own origin, and an IPNS key to its canonical form. True if that has decided
// the response.
bool redirect_to_canonical_url(struct server_request *request, const struct query *query);
// For /ipfs/?uri=ipfs://..., by which a browser hands over links of those schemes.
void redirect_to_uri(struct server_response *response, const char *uri);
