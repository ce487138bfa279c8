// Format 1 differs from format 2 only in its index: the segments stay as they are.
#pragma once

#include "blockstore/store/index/index.h"

// Fills an empty draft. Pins become public, and claims and the cache private.
MUST_CHECK bool upgrade_from_format_1(struct index *old, struct index *draft, struct error *error);
