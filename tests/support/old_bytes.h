// Old data in memory, and a rebuild's steps on a virtual runtime.
#pragma once

#include "exchange/delta/rebuild.h"

// `bytes` are borrowed, and may change.
struct old_data *old_bytes_new(struct runtime *runtime, struct view bytes);

struct indexed_bytes {
    struct runtime *runtime;
    struct task user;
    struct old_data *old;
    struct old_index index;
};

void indexed_bytes_init(struct indexed_bytes *old, struct view bytes);
void indexed_bytes_fini(struct indexed_bytes *old);
// Takes the rebuild through one answer, without its tag, to its next query or its end.
void rebuild_from(struct rebuild *rebuild, struct indexed_bytes *old, struct view answer);
// Replaces `answer` by a sender's, without its tag. Returns the bytes of the query and the answer.
size_t answer_rebuild(const struct rebuild *rebuild, const struct block *block,
                      struct buffer *answer);
