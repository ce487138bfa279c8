// The content that a command's REF leads to, and the loop that reads it.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "blockstore/unixfs/ref.h"
#include "cli/client/client.h"

struct resolved_ref {
    struct client *client;
    struct block_source *source;
    struct leaf_cache *leaf_cache; // in front of the node, if that keeps no leaves; else NULL
    struct leaf_keeper *keeper; // if set, it is told of leaves in local files, and freed with this
    struct ref ref;             // as given
    char *name;                 // the same as text, for messages
    struct cid origin;          // where the path starts
    struct cid cid;
    char *rest; // "" unless the path ends inside the block `cid`

    bool shows_progress;
    uint64_t done_bytes, total_bytes;
};

// Takes the ref, and follows its name and path. It needs closing even after a failure.
MUST_CHECK bool resolved_ref_open(struct resolved_ref *content, struct client *client,
                                  struct ref ref, enum keep keep, struct error *error);
void resolved_ref_close(struct resolved_ref *content);

void resolved_ref_advance(struct resolved_ref *content, uint64_t bytes);
// For any step of a walk but an item or its end: waits if need be, and passes on a failure.
MUST_CHECK bool resolved_ref_pause(struct resolved_ref *content, enum walk_step step,
                                   struct error *error);

struct read_visitor {
    // Gets options->context. The entry's path is put in front of its errors.
    bool (*visit)(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error);
    bool (*before_waiting)(void *context, struct error *error); // may be NULL
};

// Reads to the end or the first failure. The root's name defaults to the content's.
MUST_CHECK bool resolved_ref_read(struct resolved_ref *content, struct read_options options,
                                  const struct read_visitor *visitor, struct error *error);

// Always false: says that the block is not UnixFS, and which commands take it.
MUST_CHECK bool refuse_other_entry(const struct entry *entry, struct error *error);
