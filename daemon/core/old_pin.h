// Old data in the store: the file data of a pin that is being replaced.
#pragma once

#include "daemon/core/core.h"
#include "exchange/delta/old_data.h"

// It never asks the network.
struct old_data *old_pin_new(struct core *core, const struct cid *root, uint64_t timeout_ms);
