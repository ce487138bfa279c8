// Keys and peer ids (libp2p specs, peer-ids). We sign with Ed25519, and verify Ed25519, RSA,
// secp256k1 and ECDSA.
#pragma once

#include "runtime/base/bytes.h"

enum { PEER_ID_MAX_BYTES = 44, ED25519_SIGNATURE_BYTES = 64 };

// A multihash.
struct peer_id {
    uint8_t length;
    uint8_t bytes[PEER_ID_MAX_BYTES];
};

struct peer_id_text {
    char text[80];
};

MUST_CHECK bool peer_id_decode(struct view bytes, struct peer_id *id, struct error *error);
// Base 58, or a libp2p-key CID.
MUST_CHECK bool peer_id_parse(struct view text, struct peer_id *id, struct error *error);
struct peer_id_text peer_id_format(const struct peer_id *id);
struct view peer_id_bytes(const struct peer_id *id);
bool peer_id_equal(const struct peer_id *a, const struct peer_id *b);

// `public_key` is the protobuf PublicKey.
struct peer_id peer_id_of_key(struct view public_key);
MUST_CHECK bool public_key_verify(struct view public_key, struct view message,
                                  struct view signature, struct error *error);

struct identity {
    struct peer_id id;
    uint8_t public_key[36]; // protobuf
    uint8_t secret_key[64];
};

enum { IDENTITY_FILE_BYTES = 68 };

void identity_generate(struct identity *identity);
// A key file is the protobuf PrivateKey, as Kubo exports it.
MUST_CHECK bool identity_decode(struct view contents, struct identity *identity);
void identity_encode(const struct identity *identity, uint8_t out[static IDENTITY_FILE_BYTES]);
// Durably, with mode 0600.
MUST_CHECK bool identity_save(const char *path, const struct identity *identity,
                              struct error *error);
// Reads the key file, or makes it durably with mode 0600 if there is none.
MUST_CHECK bool identity_load(const char *path, struct identity *identity, struct error *error);
void identity_sign(const struct identity *identity, struct view message,
                   uint8_t signature[static ED25519_SIGNATURE_BYTES]);
void identity_wipe(struct identity *identity);
