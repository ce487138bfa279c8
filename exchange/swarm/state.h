// What a swarm's files share. Records only change state and fill outboxes; the node's one task
// makes offers, dials, drops neighbours and sends.
#pragma once

#include "blockstore/ipld/fingerprint.h"
#include "exchange/swarm/record.h"
#include "exchange/swarm/transport.h"
#include "runtime/base/table.h"

enum {
    SWARM_SLOTS = 64, // a set of linked neighbours is one word; a seeder uses them all
    MEMBER_MAX_LINKS = 24,
};

struct swarms {
    struct runtime *runtime;
    struct swarms_options options;
    struct task task;
    struct list fetching, seeding; // swarms that have or had a fetch, and those that never did
    struct list due;               // swarms with work for the task
    struct list requests;          // to join, that wait for the store
    struct list remembered;        // blocks that nobody wants at present, oldest first
    size_t block_count;
};

// How many bytes to keep offered: enough to fill our link, and no more, because a block that shares
// the link with others is passed on later.
struct offer_window {
    struct list offers; // oldest first; an overdue one has left
    uint64_t bytes, max_bytes;
    uint64_t delivered_bytes;
    uint64_t latency_us; // from an offer to its block's arrival, smoothed
};

struct swarm {
    struct swarms *swarms;
    struct link link, due;
    struct swarm_options options;
    bool is_seeder;
    struct swarm_pass pass;
    struct timer tick;
    uint64_t needed_ms; // when a neighbour last wanted or took a block

    struct fetch *fetch; // NULL for a seeder, and once left
    bool is_starved;     // offers have dried up, so the fetch's own sources are asked
    bool has_news;       // of its neighbours or sources, rather than of blocks alone
    uint64_t remind_ms;

    struct list neighbours;
    struct neighbour *slots[SWARM_SLOTS];
    size_t link_count, source_count;
    struct known_contact *contacts; // a seeder's to give out; a member's to dial
    size_t contact_count;
    uint64_t more_contacts_ms, dials_paid_ms;

    struct table blocks;
    struct heap to_offer;
    struct list resting; // blocks that a seeder has sent lately, oldest first
    struct list put_off; // blocks whose takers are all closed to offers
    uint64_t closed;     // slots
    struct offer_window window;
    uint64_t serial;
};

struct known_contact {
    struct swarm_contact contact;
    bool is_private;
};

enum neighbour_state {
    NEIGHBOUR_DIALLING,
    NEIGHBOUR_JOINING,
    NEIGHBOUR_LINKED,
    NEIGHBOUR_OUTSIDE,   // one of the fetch's sources, which is not in the swarm at present
    NEIGHBOUR_DISMISSED, // one of them that has no room for us, and has named others
};

struct neighbour {
    struct swarm *swarm;
    struct link link;
    struct swarm_contact contact;
    enum neighbour_state state;
    uint64_t due_ms; // to give up joining, or to try again

    struct source *source; // while the swarm has a fetch
    enum audience audience;
    bool is_own_source; // the fetch had it before the swarm did, and may ask it for anything
    bool is_trusted;    // with our pass, so it is asked to let us join
    bool is_in_fetch, was_outside;

    struct swarm_channel *channel;
    struct buffer outbox;
    bool is_broken;
    bool is_ours; // we opened the channel
    bool is_seeder, is_private, is_finished;
    bool is_free; // between a seeder and its only taker, who asks without waiting for offers
    uint8_t slot;

    struct table offers; // ours to it, by key
    uint32_t want_count, overdue_count;
    uint32_t turn_bytes; // offered since it last went to the back of the line
    uint64_t offered_serial, round_trip_us;
};

struct swarm_block {
    struct table_entry entry;
    struct swarm *swarm;
    uint32_t key, bytes;
    bool is_urgent;
    struct link waiting; // in resting, put_off or remembered

    struct cid *wanted; // by our fetch, which is open to offers of it
    uint64_t senders;   // slots whose offer we took
    bool is_taken;      // by a neighbour, who will offer it
    enum { BLOCK_LACKED, BLOCK_ARRIVED, BLOCK_STORED } presence;
    struct fingerprint multihash;

    uint64_t takers; // slots that want it
    uint32_t copies;
    uint8_t last_taker; // its slot
    uint64_t serial, offered_ms;
    struct heap_link in_heap;
};

static inline uint64_t slot_bit(const struct neighbour *neighbour)
{
    return (uint64_t)1 << neighbour->slot;
}

static inline uint64_t swarm_now_ms(const struct swarm *swarm)
{
    return runtime_now_ms(swarm->swarms->runtime);
}

// swarm.c

struct swarm *swarm_new(struct swarms *swarms, const struct swarm_options *options, bool is_seeder);
void swarm_wake(struct swarm *swarm);
// The same, and its sources are reviewed.
void swarm_note_news(struct swarm *swarm);
size_t swarm_random_below(struct swarm *swarm, size_t bound);

// neighbour.c

struct neighbour *neighbour_find(const struct swarm *swarm, const struct peer_id *id);
// With a fetch, it becomes a source that is asked only for what it offers.
struct neighbour *neighbour_new(struct swarm *swarm, const struct swarm_contact *contact);
void neighbour_free(struct neighbour *neighbour);
void neighbour_release_source(struct neighbour *neighbour);
void neighbour_send(struct neighbour *neighbour, const struct swarm_record *record);
void neighbour_name_block(struct neighbour *neighbour, enum swarm_record_type type, uint32_t key);
void neighbour_signal(struct neighbour *neighbour, enum swarm_record_type type);
void neighbour_flush(struct neighbour *neighbour);
void neighbour_link(struct neighbour *neighbour, const struct swarm_greeting *greeting);
void neighbour_unlink(struct neighbour *neighbour);
// Unlinks it, and frees it unless it is one of the fetch's own sources.
void neighbour_drop(struct neighbour *neighbour);
struct swarm_greeting greeting_for(const struct swarm *swarm, struct swarm_channel *channel);

// admission.c

void join_request_new(struct swarm_channel *channel, const struct swarm_join *join);
void join_request_free(struct join_request *request);
// As many as the store has time for.
void join_requests_answer(struct swarms *swarms);
void join_requests_refuse(struct swarms *swarms);

// contacts.c

// The address is the one that we see, so that nobody can have a fleet dial somebody else.
struct swarm_contact contact_of_channel(const struct swarm_channel *channel,
                                        const struct swarm_greeting *greeting);
void contacts_add(struct swarm *swarm, const struct swarm_contact *contact, bool is_private);
void contacts_remove(struct swarm *swarm, const struct peer_id *id);
// Appends the records that introduce others to that peer.
void contacts_introduce(struct swarm *swarm, const struct peer_id *id, bool is_private,
                        struct buffer *out);
void contacts_take(struct neighbour *introducer, const struct swarm_contact *contact);
// Dials some, or asks for more, if the swarm is short of neighbours.
void contacts_dial(struct swarm *swarm);
void contacts_note_failure(struct swarm *swarm);

// sources.c

// Joins through the sources that have come up, and tells the fetch which of them to ask.
void sources_review(struct swarm *swarm);

// blocks.c

struct swarm_block *swarm_block_find(const struct swarm *swarm, uint32_t key);
// NULL if the node keeps too many.
struct swarm_block *swarm_block_for(struct swarm *swarm, uint32_t key);
// Follows every change: puts it where it now belongs, which may free it.
void swarm_block_settle(struct swarm_block *block);
void swarm_blocks_reconsider(struct list *waiting);
void swarm_block_put_off(struct swarm_block *block);
// Lines up those that have rested for long enough, and forgets the oldest if there are too many.
void swarm_blocks_age(struct swarm *swarm);
void swarm_blocks_forget_neighbour(const struct neighbour *neighbour);
void swarm_blocks_free(struct swarm *swarm);

// wants.c

extern const struct fetch_swarm_events swarm_fetch_events;
void wants_send_all(struct neighbour *neighbour);
void wants_take_offer(struct neighbour *neighbour, uint32_t key);
void wants_forget_all(struct swarm *swarm);

// offers.c

// A WANT, TAKEN, CANCEL, ACCEPT or DONE.
void offers_take_record(struct neighbour *neighbour, const struct swarm_record *record);
void offers_make(struct swarm *swarm);
void offers_withdraw_all(struct neighbour *neighbour);
void offers_review_neighbour(struct neighbour *neighbour);
