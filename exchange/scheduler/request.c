// A request's moves between queue, window and rest, with the counts that follow from them.
#include "exchange/scheduler/state.h"

#include <stdlib.h>
#include <sys/param.h>

// What a block costs beside its data, so that a window of tiny blocks is still bounded.
enum { BLOCK_OVERHEAD_BYTES = 64, MAX_DISCOUNT_HALVINGS = 5 };

static uint64_t rank_at(const struct link *link)
{
    return CONTAINER_OF(link, struct ranked, link)->rank;
}

// New wants belong at the back, and urgent or retried ones near the front: look from the near end.
void ranked_insert(struct list *queue, struct ranked *item)
{
    list_remove(&item->link);
    struct link *last = list_last(queue);
    struct link *position = NULL;
    if (last != NULL && item->rank < rank_at(last)) {
        if (item->rank < rank_at(queue->head) / 2 + rank_at(last) / 2) {
            for (position = queue->head; rank_at(position) < item->rank;)
                position = position->next;
        } else {
            for (position = last; position != queue->head && rank_at(position->prev) > item->rank;)
                position = position->prev;
        }
    }
    list_insert_before(queue, position, &item->link);
}

struct request *request_find(const struct need *need, const struct supplier *supplier)
{
    LIST_EACH (struct request, request, &need->requests, in_need) {
        if (request->member->supplier == supplier)
            return request;
    }
    return NULL;
}

struct request *request_new(struct need *need, struct member *member)
{
    struct request *request = NEW(struct request);
    request->need = need;
    request->member = member;
    list_append(&need->requests, &request->in_need);
    member->fetch->scheduler->stats.requests++;
    return request;
}

void request_free(struct request *request)
{
    request_withdraw(request);
    list_remove(&request->in_need);
    request->member->fetch->scheduler->stats.requests--;
    free(request);
}

static bool is_in_window(const struct request *request)
{
    return request->state == REQUEST_OPEN && request->question == QUESTION_BLOCK;
}

bool request_is_live(const struct request *request)
{
    return is_in_window(request) && !request->is_overdue;
}

void request_settle(struct request *request, enum request_state state, uint64_t received_bytes)
{
    struct member *member = request->member;
    struct supplier *supplier = member->supplier;
    uint64_t expected_bytes = 0;
    if (is_in_window(request)) {
        expected_bytes = request->bytes;
        supplier->open_bytes -= request->bytes;
        member->open_blocks--;
        member->fetch->open_blocks--;
    }
    download_settle(supplier->scheduler, expected_bytes, received_bytes);
    if (request->state != REQUEST_PARKED && request->state != REQUEST_QUEUED)
        members_wake(&supplier->waiting);
    list_remove(&request->place.link);
    request->state = state;
}

void request_linger(struct request *request)
{
    struct supplier *supplier = request->member->supplier;
    // The first to go are old misses, and of a stalled run its end, which has come the least far.
    if (request->state == REQUEST_STALLED && !request->is_overtaken)
        list_prepend(&supplier->lingering, &request->place.link);
    else
        list_append(&supplier->lingering, &request->place.link);
    list_append(&supplier->scheduler->untidy, &supplier->untidy);
    task_wake(&supplier->scheduler->task);
}

void request_withdraw(struct request *request)
{
    struct supplier *supplier = request->member->supplier;
    if (request->state == REQUEST_OPEN && request->question == QUESTION_HAVE)
        supplier_note_needless_probe(supplier);
    if (request->state == REQUEST_OPEN || request->place.link.list == &supplier->lingering)
        supplier->source->kind->cancel(supplier->source, &request->need->cid);
    request_settle(request, REQUEST_PARKED, 0);
}

void request_move(struct request *request, struct member *member)
{
    if (request->state == REQUEST_QUEUED)
        request_settle(request, REQUEST_PARKED, 0);
    if (is_in_window(request)) {
        request->member->open_blocks--;
        request->member->fetch->open_blocks--;
        member->open_blocks++;
        member->fetch->open_blocks++;
    }
    request->member = member;
}

void request_queue(struct request *request, const struct want *want, enum question question)
{
    struct member *member = request->member;
    request_withdraw(request);
    request->state = REQUEST_QUEUED;
    request->question = question;
    request->place.rank = want->fresh.rank;
    ranked_insert(question == QUESTION_BLOCK ? &member->queued_blocks : &member->queued_probes,
                  &request->place);
    member_wake(member);
}

// A source that remembers a miss would send the block too, should it get it.
static void withdraw_missed_blocks(struct need *need)
{
    LIST_EACH (struct request, request, &need->requests, in_need) {
        if (request->state == REQUEST_RESTING && request->question == QUESTION_BLOCK) {
            request_withdraw(request);
            request->state = REQUEST_RESTING;
        }
    }
}

void request_send(struct request *request, enum question question)
{
    struct member *member = request->member;
    struct supplier *supplier = member->supplier;
    struct need *need = request->need;
    const uint64_t now_us = scheduler_now_us(supplier->scheduler);
    list_remove(&request->place.link);
    request->state = REQUEST_OPEN;
    request->question = question;
    request->is_overdue = request->is_overtaken = false;
    request->number = ++supplier->asked_count;
    request->mark = (struct pace_mark){ now_us, supplier->pace.delivered_bytes,
                                        (uint32_t)supplier->open_blocks.count };
    if (request->answer == ANSWER_UNASKED)
        request->answer = ANSWER_NONE;

    if (question == QUESTION_BLOCK) {
        const uint64_t size = need->size_hint > 0 ? need->size_hint : supplier->unhinted_bytes;
        // A run of misses takes no bandwidth, and would otherwise cost a round trip a window.
        const uint32_t discount = MIN(member->misses / 4, MAX_DISCOUNT_HALVINGS);
        request->bytes = (uint32_t)(size >> discount) + BLOCK_OVERHEAD_BYTES;
        supplier->open_bytes += request->bytes;
        member->open_blocks++;
        member->fetch->open_blocks++;
        rate_limit_spend(&supplier->scheduler->download_limit, request->bytes, now_us);
        withdraw_missed_blocks(need);
    }
    list_append(question == QUESTION_BLOCK ? &supplier->open_blocks : &supplier->open_probes,
                &request->place.link);
    supplier->source->kind->ask(supplier->source, &need->cid, question);
}
