// The one walk over a DAG. A rule says which children a block has; the walker keeps a window of
// them wanted, across parents, and hands each node to its caller: once when its block is there, and
// again when all below it is done. It never blocks and never recurses.
#pragma once

#include "blockstore/ipld/block_source.h"
#include "runtime/base/list.h"

// What every pull-style reader returns. After WALK_DONE or WALK_FAILED it can only be freed.
enum walk_step {
    WALK_ITEM,    // the item is valid until the next call
    WALK_BUSY,    // the call did its share of work and has no item yet: a task yields, then goes on
    WALK_WAITING, // the CLI calls the source's `wait`; a task returns, and the source wakes it
    WALK_DONE,
    WALK_FAILED,
};

// For a source with one want open: WALK_WAITING, WALK_FAILED, or WALK_ITEM with the delivery.
MUST_CHECK enum walk_step walk_take_single(struct block_source *source, struct delivery *delivery,
                                           struct error *error);

// How many of the walker's items a reader built on it passes over before it returns WALK_BUSY.
enum { WALK_PASSES_PER_CALL = 16 };

// A guess, which only steers the window.
enum walk_shape { SHAPE_LEAF, SHAPE_UNKNOWN, SHAPE_INNER };

struct walk_link {
    struct cid cid;
    struct view name;   // a step of the path in errors, unless empty; in a node, a NUL follows it
    uint64_t size_hint; // of the block and all below it; 0 if unknown
    enum walk_shape shape;
    uint8_t role;          // the rule's own
    uint64_t offset, size; // the rule's own
};

// A rule embeds this at the start of its own node.
struct walk_node {
    struct walk_link link;
    struct walk_node *parent;
    uint32_t depth;
    uint32_t block_size;
    struct block *block; // from `expand` until the caller has seen the node; NULL if not fetched

    // The rest is the walker's.
    enum { NODE_WANTED, NODE_PUT_OFF, NODE_ARRIVED, NODE_SEEN } state;
    bool links_only, forced;
    uint32_t branches;       // its live children that may have links
    uint32_t weight;         // the block's size, and as much again if its links will be unpacked
    uint32_t bytes_at_entry; // what an ordered walk had in its window on entering it
    uint32_t wanted_bytes, held_bytes, inner_bytes;
    struct error *failure;
    struct buffer unvisited; // packed links
    size_t unvisited_at;
    struct list children;
    struct link sibling, in_frontier, in_open, in_ready;
};

enum walk_choice {
    CHOOSE_FETCH,
    CHOOSE_LINKS_ONLY, // fetch, but a block without links may come without its data
    CHOOSE_UNFETCHED,  // hand over the node without its block
    CHOOSE_SKIP,
    CHOOSE_FAIL, // the error is set
};

struct walker;

// An ordered walk calls these well ahead of the node that its caller is at. An unordered one calls
// `choose` only after the caller has seen the parent.
struct walk_rule {
    size_t node_size;
    enum walk_choice (*choose)(void *context, struct walk_node *node, struct error *error);
    // Calls walker_add for each child of node->block, in order.
    bool (*expand)(void *context, struct walker *walker, struct walk_node *node,
                   struct error *error);
    // May be NULL. Called as each node is freed, children first.
    void (*release)(void *context, struct walk_node *node);
};

struct walk_options {
    bool ordered;    // depth first, failures included; else as blocks arrive, parents first
    bool keep_going; // a block that is not found is an item rather than a failure
    uint32_t max_depth;
};

struct walk_item {
    enum { WALK_ENTER, WALK_LEAVE } event;
    struct walk_node *node;
    const struct error *missing; // with keep_going, why the node has no block; else NULL
};

// The source is the walker's alone until it is done or freed.
struct walker *walker_new(struct block_source *source, const struct walk_rule *rule, void *context,
                          const struct walk_link *root, struct walk_options options);
// Cancels what is still wanted. Takes NULL.
void walker_free(struct walker *walker);
MUST_CHECK enum walk_step walker_next(struct walker *walker, struct walk_item *item,
                                      struct error *error);

// For `expand`.
void walker_add(struct walker *walker, const struct walk_link *child);
// Drops the children of `node` that have not been chosen yet.
void walker_prune(struct walker *walker, struct walk_node *node);
// For when nothing has arrived for a while: presumes that what is wanted, until a block comes, is
// missing. That takes next to none of the window, so many missing blocks share one timeout.
void walker_look_past_late_blocks(struct walker *walker);

// The shape of a link about which only the codec and the size hint are known.
enum walk_shape walk_guess_shape(const struct cid *cid, uint64_t size_hint);
// Appends the names from the root down to `node`, joined by slashes.
void walk_node_path(const struct walk_node *node, struct buffer *out);
// Puts that path in front of the error, unless it is empty or just a CID that the error names.
void walk_node_blame(const struct walk_node *node, struct error *error);
