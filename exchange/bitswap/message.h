// Bitswap's wire format. Decoding copies nothing, and encoding leaves a block's data to the caller.
#pragma once

#include "blockstore/ipld/block.h"

enum { BITSWAP_MAX_MESSAGE_BYTES = 4 << 20 };

enum bitswap_version { BITSWAP_1_2, BITSWAP_1_1, BITSWAP_1_0 };

struct wantlist_entry {
    struct view cid;
    int32_t priority;
    bool is_cancel, wants_have, wants_dont_have;
    struct view query; // for a part of the block; empty for all of it
};

// The fields that the delta protocol adds to a message.
enum message_extension { EXTENSION_COMPRESS, EXTENSION_PACKED, EXTENSION_ANSWER };

// Only `block` is needed: what the others would be told is then skipped.
struct message_visitor {
    void (*full_wantlist)(void *context); // before its entries
    void (*entry)(void *context, const struct wantlist_entry *entry);
    void (*block)(void *context, struct cid_prefix prefix, struct view data);
    void (*presence)(void *context, const struct cid *cid, bool has);
    void (*extension)(void *context, enum message_extension kind, struct view value);
};

// False if it is malformed or has too many fields; what came before the fault has been visited. An
// entry or presence whose CID we cannot read is skipped, since it may only be newer than we are.
MUST_CHECK bool message_visit(struct view bytes, const struct message_visitor *visitor,
                              void *context);

// A wantlist is a run of entries, and a message a run of the others.
void wantlist_add_entry(struct buffer *wantlist, const struct wantlist_entry *entry);
void message_add_wantlist(struct buffer *message, struct view wantlist);
void message_add_presence(struct buffer *message, struct view cid, bool has);
void message_add_extension(struct buffer *message, enum message_extension kind, struct view value);
// All but the block's data, which must follow.
void message_add_block_header(struct buffer *message, const struct block *block,
                              enum bitswap_version version);
