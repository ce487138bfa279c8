// A gateway's CAR requests, each for a directory of small blocks that is nearly all wanted. A block
// from one is verified as it arrives, and kept until the scheduler asks for it. Whatever goes wrong
// with a CAR, its remaining blocks are then asked for one by one.
#pragma once

#include "exchange/http/client.h"
#include "exchange/http/known_dag.h"

struct car_requests;

// None is called inside a call to this interface.
struct car_events {
    // NULL if the gateway is not to be asked for one at present.
    struct http_request *(*get)(struct car_requests *cars, const struct cid *root,
                                uint64_t max_bytes, const struct http_events *events,
                                void *context);
    void (*received)(struct car_requests *cars, size_t bytes);
    // Blocks have arrived, or no longer will. `refusal` is NULL, or the answer that ended a
    // request.
    void (*changed)(struct car_requests *cars, const struct http_response *refusal);
};

struct car_requests {
    struct source *source;
    const struct car_events *events;
    struct known_dag dag;
    struct list requests;
    struct timer planning, idleness;
    bool is_proven; // a CAR has brought a block; until then only one is asked for at a time
    uint32_t failures;
    uint64_t resume_ms;
};

void car_requests_init(struct car_requests *cars, struct source *source,
                       const struct car_events *events);
// Cancels and forgets all. It can be used again, or freed.
void car_requests_clear(struct car_requests *cars);

// Whether the block is held, on its way, or soon may be. If not, the caller must request it by
// itself.
bool car_requests_cover(struct car_requests *cars, const struct cid *cid);
// The caller's reference, or NULL if the block is not held.
struct block *car_requests_take(struct car_requests *cars, const struct cid *cid);
// What came of a request for one block, not yet verified.
void car_requests_note_answer(struct car_requests *cars, const struct cid *cid, struct view data);
