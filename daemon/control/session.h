// What the node keeps for one running command, and what its operations work with.
#pragma once

#include "daemon/control/server.h"
#include "daemon/control/shared_memory.h"
#include "daemon/core/block_writer.h"
#include "daemon/core/fetcher.h"
#include "runtime/base/table.h"

struct session;

// One thing that a client can ask for. A session runs one at a time, on its task. An operation ends
// with session_finish or session_fail, after which it must not touch its state.
struct operation {
    const char *name;
    size_t state_bytes; // zeroed for it at session->state
    // Each may be NULL. `start` may fail the operation by returning false.
    bool (*start)(struct session *session, const json_t *arguments, struct error *error);
    void (*step)(struct session *session);
    void (*fini)(struct session *session); // however it ends
};

const struct operation *operation_find(const char *name);

struct reply {
    json_t *header;
    struct buffer heads;
    struct reply_block {
        size_t after_heads; // how much of `heads` comes before its data
        struct block *block;
    } * blocks;
    size_t block_count;
};

struct session {
    struct table_entry entry;
    uint64_t client;
    struct core *core;
    struct task task;
    struct fetch_scope scope;
    struct store_claim *claim;  // see session_claim
    struct block_writer intake; // for the claim
    struct fetcher *fetcher;    // of its fetches, or NULL
    uint64_t fetcher_mode;      // what the client asked of it

    const struct operation *operation;
    struct message request; // the one that started it
    void *state;

    uint64_t sequence;
    struct route route; // of a request that has had no reply yet
    struct reply next;  // is being filled
    struct reply last;  // in case the request is repeated
    struct shared_memory tray;
    bool is_bulky;      // a message had records that were worth a tray
    struct timer timer; // until a reply is due, or after one until the client counts as silent
};

// Checks the client's version and settings.
MUST_CHECK struct session *session_open(struct core *core, uint64_t client, const json_t *hello,
                                        struct error *error);
void session_close(struct session *session);
// May take over the request and the route.
void session_receive(struct session *session, struct message *request, struct route *route);

enum retention { RETAIN_CACHED, RETAIN_PINNED };

// For every operation that stores: fails if the command is private and the daemon would announce
// such content on the public network.
MUST_CHECK bool session_may_store(const struct session *session, enum retention retention,
                                  struct error *error);
// Holds what the command put or claimed, until it ends.
struct store_claim *session_claim(struct session *session);
// Closes the claim, and the fetcher that fed it.
void session_drop_claim(struct session *session);

// Whether a request awaits its reply. The task is woken when one comes.
bool session_is_awaited(const struct session *session);
// Whether a listing may add another item now. If not, the task is woken when it may.
bool session_has_room(struct session *session);
// These take the JSON and the delivery's block.
void session_add_item(struct session *session, json_t *item);
void session_add_delivery(struct session *session, const struct delivery *delivery);
void session_set_progress(struct session *session, json_t *progress);
// NULL is an empty result.
void session_finish(struct session *session, json_t *result);
void session_fail(struct session *session, const struct error *error);
