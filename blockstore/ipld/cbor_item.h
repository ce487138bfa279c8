// CBOR, one head at a time, so that no declared length is ever allocated.
#pragma once

#include "runtime/base/bytes.h"

enum cbor_item_kind {
    ITEM_SCALAR,
    ITEM_UNSIGNED,
    ITEM_TEXT,
    ITEM_BYTES,
    ITEM_LIST,
    ITEM_MAP,
    ITEM_TAG,
    ITEM_OPEN
};

struct cbor_item_head {
    enum cbor_item_kind kind;
    uint64_t number;   // of entries, or the tag
    uint64_t value;    // of an unsigned integer
    struct view bytes; // of a string
};

// Takes the next head, with a string's bytes. Returns NULL, or what is wrong with it, as with any
// of indefinite length.
MUST_CHECK const char *cbor_take_item(struct view *input, struct cbor_item_head *item);
