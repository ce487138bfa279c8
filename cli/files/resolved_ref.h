// The content that a command's REF leads to, and the loop that reads it.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "blockstore/unixfs/ref.h"
#include "cli/commands/command.h"

struct target {
    struct client *client;
    struct block_source *source;
    struct leaf_cache *recall; // in front of the node, if that keeps no leaves; else NULL
    struct ref ref;            // as given
    char *name;                // the same as text, for messages
    struct cid origin;         // where the path starts
    struct cid cid;
    char *rest; // "" unless the path ends inside the block `cid`

    bool shows_progress;
    uint64_t done_bytes, total_bytes;
};

// Resolves any name and path in `text`. The target needs target_close even after a failure.
MUST_CHECK bool target_open(struct target *target, struct invocation *invocation, const char *text,
                            enum keep keep, struct error *error);
// The same, but refuses a path that ends inside a block.
MUST_CHECK bool target_open_whole(struct target *target, struct invocation *invocation,
                                  const char *text, enum keep keep, struct error *error);
void target_close(struct target *target);

void target_advance(struct target *target, uint64_t bytes);
// For any step of a walk but an item or its end: waits if need be, and passes on a failure.
MUST_CHECK bool target_pause(struct target *target, enum walk_step step, struct error *error);

struct read_visitor {
    // Gets options->context. The entry's path is put in front of its errors.
    bool (*visit)(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error);
    bool (*before_waiting)(void *context, struct error *error); // may be NULL
};

// Reads to the end or the first failure. The root's name defaults to the target's.
MUST_CHECK bool target_read(struct target *target, struct read_options options,
                            const struct read_visitor *visitor, struct error *error);

// Always false: says that the block is not UnixFS, and which commands take it.
MUST_CHECK bool refuse_other_entry(const struct entry *entry, struct error *error);
