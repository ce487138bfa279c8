// "fetch": takes wants, and replies with a batch of deliveries as soon as there is one.
#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"

static bool start(struct session *session, const json_t *arguments, struct error *error)
{
    const uint64_t keep = field_number(arguments, "keep");
    // Even KEEP_NOTHING caches the blocks that have links.
    const bool pins = keep == KEEP_CLAIMED;
    if ((pins || !session->scope.offline) &&
        !session_may_store(session, pins ? RETAIN_PINNED : RETAIN_CACHED, error))
        return false;
    if (session->fetcher == NULL || keep != session->fetcher_mode) {
        const struct fetcher_options options = {
            .scope = &session->scope,
            .claim = keep == KEEP_CLAIMED ? session_claim(session) : NULL,
            .skips_file_data = keep == KEEP_NOTHING,
        };
        fetcher_close(session->fetcher);
        session->fetcher = fetcher_open(session->core, &options, &session->task);
        session->fetcher_mode = keep;
    }
    struct block_source *source = fetcher_source(session->fetcher);
    for (struct view records = session->request.records; records.length > 0;) {
        struct want want;
        if (!wire_take_want(&records, &want, error))
            return false;
        if (fetcher_want_count(session->fetcher) >= 2 * SOURCE_MAX_WANTS)
            return FAIL(error, STATUS_FAILED, "the command wants too many blocks at once");
        source->want(source, &want);
    }
    return true;
}

static void step(struct session *session)
{
    // Deliveries are taken only into a reply that leaves now, since the next request replaces us.
    if (!session_is_awaited(session))
        return;
    struct block_source *source = fetcher_source(session->fetcher);
    struct delivery delivery;
    size_t count = 0;
    for (size_t bytes = 0; count < CONTROL_BATCH_RECORDS && bytes < CONTROL_BATCH_BYTES &&
                           source->take(source, &delivery);
         count++) {
        bytes += delivery.block != NULL ? delivery.size : 0;
        session_add_delivery(session, &delivery);
    }
    if (count > 0)
        session_finish(session,
                       json_pack("{sb si}", "more", fetcher_ready_count(session->fetcher) > 0,
                                 "sources", fetcher_active_sources(session->fetcher)));
}

const struct operation operation_fetch = { .name = "fetch", .start = start, .step = step };
