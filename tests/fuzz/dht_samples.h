// What the DHT's targets send.
#pragma once

#include "exchange/routing/common/contact.h"
#include "exchange/routing/dht/dht_message.h"
#include "tests/fuzz/fuzz.h"

enum { NAME_OWNER = 1 }; // an example identity

// With a public address, in another range for each of the first thousands.
struct contact invented_contact(uint32_t number);
// These append a message without its prefix.
void append_dht_message(struct buffer *out, const struct dht_message *message);
// It has a well-signed record of NAME_OWNER's name.
void append_name_message(struct buffer *out, enum dht_message_type type, uint64_t sequence,
                         struct view value);
