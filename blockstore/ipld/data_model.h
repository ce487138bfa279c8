// A block as a tree of IPLD's kinds (https://ipld.io/docs/data-model/), for converting it.
#pragma once

#include "blockstore/ipld/cid.h"

enum ipld_kind {
    IPLD_NULL,
    IPLD_BOOLEAN,
    IPLD_UNSIGNED,
    IPLD_NEGATIVE, // -1 - number
    IPLD_FLOAT,
    IPLD_STRING,
    IPLD_BYTES,
    IPLD_LINK, // a binary CID
    IPLD_LIST,
    IPLD_MAP,
};

// All zeroes is null.
struct ipld_value {
    enum ipld_kind kind;
    union {
        uint64_t number;
        double real;
    };
    struct buffer bytes;
    struct buffer key; // if it is in a map
    struct ipld_value *items;
    size_t count;
};

void ipld_value_fini(struct ipld_value *value);
// A null at the end of a list or map, valid until the next is added.
struct ipld_value *ipld_value_add(struct ipld_value *parent, struct view key);
// Into the order of dag-cbor's keys, or else of dag-json's. Fails for a repeated key.
MUST_CHECK bool ipld_map_sort(struct ipld_value *map, bool shortest_first, struct error *error);

// Every failure here is STATUS_INVALID. A value must be finished whether or not it was decoded.
MUST_CHECK bool dag_cbor_decode(struct view data, struct ipld_value *value, struct error *error);
MUST_CHECK bool dag_json_decode(struct view data, struct ipld_value *value, struct error *error);
// These write the one canonical form, and sort the maps for that.
MUST_CHECK bool dag_cbor_encode(struct ipld_value *value, struct buffer *out, struct error *error);
MUST_CHECK bool dag_json_encode(struct ipld_value *value, struct buffer *out, struct error *error);
