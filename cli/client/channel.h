// A command's end of the control socket: one request at a time, each with a deadline.
#pragma once

#include "cli/client/observer.h"
#include "daemon/config/config.h"
#include "daemon/config/repository.h"
#include "daemon/control/shared_memory.h"

#include <poll.h>

struct channel {
    const struct config *config;
    struct repository repository;
    struct repository_owner owner;
    uint64_t client;
    int socket;
    struct shared_memory memory;
    uint64_t sequence;
    bool is_offline;  // whatever the settings say
    bool is_awaiting; // a request has had no reply yet
    bool cancels;     // the next request also cancels the command's wants
    bool is_broken;   // the node is gone or silent

    // For channel_poll.
    int hurry_socket;
    uint64_t polled_ns, checked_ns;
    uint64_t awaited_ns, hurry_at_ns; // since the request was sent
};

// Finds or starts the node, which may fork.
MUST_CHECK bool channel_join(struct channel *channel, const struct config *config,
                             const struct observer *observer, struct error *error);
// Starts threads. The channel needs closing even after a failure.
MUST_CHECK bool channel_connect(struct channel *channel, struct error *error);
void channel_close(struct channel *channel);

// Takes `arguments`, which may be NULL. The reply to the request before must have been received.
void channel_send(struct channel *channel, const char *operation, json_t *arguments,
                  struct view records);
// Also fails if the reply is an error. On success the caller finishes the reply.
MUST_CHECK bool channel_receive(struct channel *channel, struct message *reply,
                                struct error *error);
// Waits, for a moment at most, until `other` is ready or channel_receive would not block. With
// `hurries`, a node that has nothing to say yet is asked to reply all the same. Fails if the node
// is gone or silent, whether or not a reply is awaited.
MUST_CHECK bool channel_poll(struct channel *channel, struct pollfd *other, bool may_wait,
                             bool hurries, bool *has_reply, struct error *error);
