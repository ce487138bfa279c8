#pragma once

#include "blockstore/store.h"

#include <jansson.h>

// As `pin ls --json` prints it.
json_t *pin_describe(const struct pin *pin);
