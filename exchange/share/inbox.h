// Takes the first message of each stream of the share protocol.
#pragma once

#include "exchange/p2p/host.h"

struct share_inbox {
    struct protocol_handler handler;
    struct list streams;
    // It may write a reply. The stream is released afterwards.
    void (*received)(struct share_inbox *inbox, struct stream *stream, struct view message);
};

// `received` is set already.
void share_inbox_open(struct share_inbox *inbox, struct host *host);
void share_inbox_close(struct share_inbox *inbox);
