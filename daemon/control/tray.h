// Shared memory for the records of large messages, which the socket would copy through the kernel
// in many small pieces. Each direction has its own slots. The receiver uses the records where they
// lie, and frees the slot when it releases them. Should it keep all slots, there is a spare that it
// copies from at once; since requests and replies alternate, that is free when its sender next
// sends.
//
// The node offers a tray once a command moves blocks in bulk. A command that cannot open it, being
// another user's or in another container, goes on with the socket alone. So only a user who could
// write to the store anyway can change records while the node uses them.
#pragma once

#include "daemon/control/wire.h"

// All zeroes is no tray.
struct tray {
    struct blob *memory;
    struct tray_half *outgoing, *incoming;
    int fd;         // the node's alone; 0 if none
    bool is_shared; // the other end has it too
};

enum {
    TRAY_MIN_BYTES = 128 << 10, // smaller records are not worth it
    TRAY_SLOT_BYTES = 4 << 20,
    TRAY_SLOTS = 8,
};

// For the node: makes the tray, and says in a reply's header where it is.
void tray_offer(struct tray *tray, uint64_t client, json_t *header);
// For the command: opens the tray, if the header offers one.
void tray_accept(struct tray *tray, uint64_t client, const json_t *header);
void tray_fini(struct tray *tray);

// TRAY_SLOT_BYTES in which to make the records of one message, which saves copying them; or NULL.
uint8_t *tray_room(const struct tray *tray);
// As message_encode, with the records on the tray if that is possible and worth it. The
// header notes where, and a message that is repeated with it refers to the same place.
void *tray_encode(const struct tray *tray, json_t *header, const struct view *pieces,
                  size_t piece_count);
// If the message's records are on the tray, makes the message refer to them.
MUST_CHECK bool tray_unload(struct tray *tray, struct message *message, struct error *error);
