// Every bound on what peers can make a host hold or wait for. docs/internals/bounds.md says what
// happens past each.
#pragma once

#include "runtime/base/memory.h"

enum {
    DEFAULT_MAX_CONNECTIONS = 512,
    MAX_CONNECTIONS_PER_PEER = 4,
    MAX_CONNECTIONS_PER_ADDRESS = 64,
    MAX_INBOUND_HANDSHAKES = 256,
    MAX_OUTBOUND_HANDSHAKES = 128,
    MAX_ADDRESSES_PER_DIAL = 64,
    MAX_DNSADDR_DEPTH = 4,
    MAX_BANS = 4096,

    MAX_INBOUND_STREAMS_PER_CONNECTION = 512,
    MAX_INBOUND_STREAMS = 16384,
    ASSURED_INBOUND_STREAMS = 16, // of a connection, however many the others hold

    MAX_PARTIAL_BYTES_PER_CONNECTION = 24 * MIB,
    MAX_PARTIAL_BYTES = 64 * MIB,

    HANDSHAKE_TIMEOUT_MS = 10000,
    DIAL_TIMEOUT_MS = 15000,
    DIAL_STAGGER_MS = 250,
    // go-libp2p takes 8 connections at once from one address, and after a burst of 16 one in 5 s.
    // It closes the others unanswered, and charges for them too, so a retry must not come soon.
    BUSY_PEER_TIMEOUT_MS = 7000,
    BUSY_PEER_BACKOFF_MS = 500, // and up to as much again, at random
    STREAM_TIMEOUT_MS = 30000,  // to agree on a protocol, to identify, or to end once released
    KEEP_ALIVE_MS = 10000,
    MAX_STALLED_KEEP_ALIVES = 3,
    PATH_WATCH_MS = 10000,      // after a stream's traffic: time enough for a reply
    KEPT_PATH_WATCH_MS = 30000, // a fetch may wait longer for its source
    TRIM_GRACE_MS = 10000,
    TRIM_IDLE_MS = 60000,
    REPLACED_GRACE_MS = 500,
    LINGER_MS = 250,
};
