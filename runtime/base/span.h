// Borrowed bytes that may be written to.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct span {
    uint8_t *data;
    size_t length;
};
