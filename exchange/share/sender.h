// The sending end of a share: serves a store to the peers that prove the ticket's secret. It is for
// a helper whose repository holds the share alone.
#pragma once

#include "exchange/bitswap/bitswap.h"
#include "exchange/share/protocol.h"

struct share_sender;

struct sender_options {
    struct host *host;
    struct bitswap *bitswap;
    struct store *store;
    const uint8_t *secret; // copied
    bool is_for_one;       // it ends once a receiver has it all
    uint64_t lifetime_ms;  // 0 for no limit
};

struct share_sender *sender_open(const struct sender_options *options);
// Ends the share and tells the receivers, unless it has ended already. Closing does so too, but
// leaves the message little time.
void sender_stop(struct share_sender *sender);
void sender_close(struct share_sender *sender);

enum receiver_event { RECEIVER_FETCHING, RECEIVER_HAS_ALL, RECEIVER_LEFT, RECEIVER_REFUSED };

struct receiver_news {
    enum receiver_event event;
    uint64_t number; // from 1, in order of arrival; 0 for one that was refused
    struct peer_id id;
    struct multiaddr address;
    uint64_t sent_bytes;
};

// The oldest that has not been taken. False if there is none.
bool sender_take_news(struct share_sender *sender, struct receiver_news *news);

struct sender_status {
    enum share_state state;
    const char *change;  // for SHARE_CHANGED: names the file
    uint32_t fetching;   // receivers
    uint64_t sent_bytes; // to those
};

struct sender_status sender_status(const struct share_sender *sender);
// Wakes the task, which may be NULL, whenever there is news or the share ends.
void sender_notify(struct share_sender *sender, struct task *task);
