// The steps of the QUIC target's input: `what` in append_step.
#pragma once

#include "tests/fuzz/fuzz.h"

enum quic_step {
    QUIC_STEP_PASS_TIME, // `where` milliseconds, squared
    QUIC_STEP_FRAMES,    // the bytes are the frames of the peer's next packet
    QUIC_STEP_DATAGRAM,  // the bytes arrive as they are
    QUIC_STEP_LOSE,      // the next `where` datagrams, modulo 8
    QUIC_STEP_WRITE,     // these three act on stream `where`, of us if it is even, else of the peer
    QUIC_STEP_FINISH,
    QUIC_STEP_RESET,
    QUIC_STEPS,
};

// The first part is one byte of these.
enum { QUIC_WE_DIAL = 1, QUIC_WITH_RETRY = 2 };

extern const struct fuzz_target quic_target;
