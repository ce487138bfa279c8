// What the node keeps for one running command: its call, and the replies that carry what that
// gives.
#pragma once

#include "daemon/control/shared_memory.h"
#include "daemon/operations/call.h"
#include "runtime/base/table.h"

struct control_reply {
    json_t *header;
    struct buffer heads;
    struct reply_block {
        size_t after_heads; // how much of `heads` comes before its data
        struct block *block;
    } * blocks;
    size_t block_count;
};

struct control_session {
    struct table_entry entry;
    uint64_t client;
    struct call call;

    uint64_t sequence;
    const struct message *request; // while its operation starts
    struct reply_route route;      // of a request that has had no reply yet
    struct control_reply next;     // is being filled
    struct control_reply last;     // in case the request is repeated
    struct shared_memory shared;
    bool is_bulky;      // a message had records that were worth shared memory
    struct timer timer; // until a reply is due, or after one until the client counts as silent
};

// Checks the client's version and settings.
MUST_CHECK struct control_session *session_open(struct core *core, uint64_t client,
                                                const json_t *hello, struct error *error);
void session_close(struct control_session *session);
// May take over the route.
void session_receive(struct control_session *session, struct message *request,
                     struct reply_route *route);

// Whether a request awaits its reply. The call's task is woken when one comes.
bool session_is_awaited(const struct control_session *session);
// Takes the delivery's block.
void session_add_delivery(struct control_session *session, const struct delivery *delivery);
