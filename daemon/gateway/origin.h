// The origin that a browser gives each site.
#pragma once

#include "blockstore/unixfs/ref.h"
#include "daemon/http/host.h"

// Appends "ROOT.ipfs.localhost" or the like. False if no DNS label can hold the root.
MUST_CHECK bool site_host_of(const struct ref *ref, struct buffer *out);
