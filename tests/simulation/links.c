// The engine's transport in the simulation. A node's links share its upload rate a frame at a time,
// and a frame arrives after the two nodes' delays.
#include "tests/simulation/world.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { FRAME_BYTES = 16 << 10, MIN_FRAME_BYTES = 512, HANDSHAKE_TRIPS = 3 };

struct frame {
    struct link link;
    uint64_t due_ms;
    enum lane lane;
    size_t length; // 0 for the end of the lane's stream
    uint8_t bytes[];
};

enum inlet { INLET_CLOSED, INLET_IN_FIRST_MESSAGE, INLET_OPEN };

struct link_end {
    struct partner partner;
    struct sim_node *node, *other;
    struct buffer unsent[LANE_COUNT], partial[LANE_COUNT];
    size_t sent[LANE_COUNT];
    enum inlet inlets[LANE_COUNT];
    struct link sending;
    struct list incoming;
    uint64_t received_bytes;
    struct timer dialled, arrival, hang_up;
};

static struct link_end *end_of(const struct partner *partner)
{
    return CONTAINER_OF(partner, struct link_end, partner);
}

static struct link_end *far_end(const struct link_end *end)
{
    return end->other->ends[end->node->index];
}

static uint64_t delay_ms(const struct link_end *end)
{
    return end->node->options.delay_ms + end->other->options.delay_ms;
}

static size_t queued_bytes(const struct partner *partner, enum lane lane)
{
    return end_of(partner)->unsent[lane].length - end_of(partner)->sent[lane];
}

static void set_inlet(struct link_end *end, enum lane lane, enum inlet state)
{
    if (end->inlets[lane] == INLET_IN_FIRST_MESSAGE)
        partner_message_ended(&end->partner);
    end->inlets[lane] = state;
    if (state == INLET_IN_FIRST_MESSAGE)
        partner_message_begun(&end->partner, !end->other->options.is_foreign);
    else if (state == INLET_CLOSED)
        end->partial[lane].length = 0;
}

static void take_messages(struct link_end *end, enum lane lane)
{
    struct view rest = buffer_view(&end->partial[lane]);
    for (struct view bytes; view_take_prefixed(&rest, &bytes);) {
        cr_assert_leq(bytes.length, BITSWAP_MAX_MESSAGE_BYTES);
        set_inlet(end, lane, INLET_OPEN);
        const bool is_lost =
            lane == LANE_CONTROL &&
            (end->other->options.is_old ||
             random_chance(&end->node->world->random, end->node->options.loss_percent));
        struct blob *message = blob_copy(bytes);
        cr_assert(is_lost || partner_receive(&end->partner, message));
        blob_release(message);
    }
    if (rest.length < end->partial[lane].length)
        buffer_drop_front(&end->partial[lane], end->partial[lane].length - rest.length);
}

static void on_arrival(struct timer *timer)
{
    struct link_end *end = CONTAINER_OF(timer, struct link_end, arrival);
    const uint64_t now_ms = world_now_ms(end->node->world);
    if (end->node->is_stalled)
        return;
    LIST_EACH (struct frame, frame, &end->incoming, link) {
        if (frame->due_ms > now_ms) {
            timer_start(timer, frame->due_ms - now_ms);
            return;
        }
        list_remove(&frame->link);
        end->received_bytes += frame->length;
        if (frame->length == 0)
            set_inlet(end, frame->lane, INLET_CLOSED);
        else if (end->inlets[frame->lane] == INLET_CLOSED)
            set_inlet(end, frame->lane, INLET_IN_FIRST_MESSAGE);
        buffer_append(&end->partial[frame->lane], view_of(frame->bytes, frame->length));
        take_messages(end, frame->lane);
        free(frame);
    }
}

static void send_frame(struct link_end *end, enum lane lane, size_t length)
{
    struct link_end *far = far_end(end);
    struct frame *frame = memory_allocate(sizeof *frame + length);
    *frame = (struct frame){ .due_ms = world_now_ms(end->node->world) + delay_ms(end),
                             .lane = lane,
                             .length = length };
    memcpy(frame->bytes, end->unsent[lane].data + end->sent[lane], length);
    end->sent[lane] += length;
    if (end->sent[lane] > end->unsent[lane].length / 2) {
        buffer_drop_front(&end->unsent[lane], end->sent[lane]);
        end->sent[lane] = 0;
    }
    list_append(&far->incoming, &frame->link);
    if (!timer_is_running(&far->arrival))
        timer_start(&far->arrival, delay_ms(end));
}

static void start_sending(struct link_end *end)
{
    if (end->sending.list == NULL)
        list_append(&end->node->sending, &end->sending);
    if (!timer_is_running(&end->node->transmit))
        timer_start(&end->node->transmit, 0);
}

void sim_transmit(struct timer *timer)
{
    struct sim_node *node = CONTAINER_OF(timer, struct sim_node, transmit);
    const uint64_t now_us = runtime_now_us(node->world->runtime);
    const uint64_t rate = node->options.upload_rate;
    const size_t frame_bytes =
        rate == 0 ? FRAME_BYTES : MIN(MAX(rate / 64, MIN_FRAME_BYTES), FRAME_BYTES);
    // A link saves up no unused time.
    node->uplink.paid_until_us = MAX(node->uplink.paid_until_us, now_us - 1000);
    while (node->sending.count > 0 && !node->is_stalled) {
        const uint64_t wait_ms = rate_limit_wait_ms(&node->uplink, now_us);
        if (wait_ms > 0) {
            timer_start(timer, wait_ms);
            return;
        }
        struct link_end *end = LIST_POP(&node->sending, struct link_end, sending);
        const enum lane lane =
            queued_bytes(&end->partner, LANE_CONTROL) > 0 ? LANE_CONTROL : LANE_BLOCKS;
        const size_t length = MIN(queued_bytes(&end->partner, lane), frame_bytes);
        if (length == 0 || end->other->is_stalled || end->other->is_deaf)
            continue;
        send_frame(end, lane, length);
        rate_limit_spend(&node->uplink, length, now_us);
        list_append(&node->sending, &end->sending);
        partner_lane_drained(&end->partner, lane);
    }
}

static void write_lane(struct partner *partner, enum lane lane, struct view bytes,
                       struct blob *owner_or_null)
{
    (void)owner_or_null;
    cr_assert(partner->is_connected);
    buffer_append(&end_of(partner)->unsent[lane], bytes);
    start_sending(end_of(partner));
}

static void close_lane(struct partner *partner, enum lane lane)
{
    struct link_end *end = end_of(partner);
    if (partner->is_connected)
        send_frame(end, lane, 0);
    end->unsent[lane].length = end->sent[lane] = 0;
}

static void drop_traffic(struct link_end *end)
{
    for (struct frame *frame; (frame = LIST_POP(&end->incoming, struct frame, link)) != NULL;)
        free(frame);
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        set_inlet(end, lane, INLET_CLOSED);
    end->received_bytes = 0;
    list_remove(&end->sending);
    timer_stop(&end->arrival);
    timer_stop(&end->hang_up);
}

static void on_hang_up(struct timer *timer)
{
    struct link_end *end = CONTAINER_OF(timer, struct link_end, hang_up);
    struct link_end *const both[] = { end, far_end(end) };
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        drop_traffic(both[i]);
        partner_disconnected(&both[i]->partner, "connection lost");
    }
}

static struct link_end *end_towards(struct sim_node *node, struct sim_node *other);

static void on_dialled(struct timer *timer)
{
    struct link_end *end = CONTAINER_OF(timer, struct link_end, dialled);
    struct sim_node *node = end->node;
    struct sim_node *other = end->other;
    if (other->is_down || node->has_banned[other->index] || other->has_banned[node->index]) {
        partner_unreachable(&end->partner, "connection refused");
        return;
    }
    partner_connected(&end_towards(other, node)->partner);
    partner_connected(&end->partner);
    if (other->options.is_old)
        partner_speaks(&end->partner, BITSWAP_1_1);
}

static struct link_end *end_towards(struct sim_node *node, struct sim_node *other)
{
    if (node->ends[other->index] != NULL)
        return node->ends[other->index];
    struct link_end *end = NEW(struct link_end);
    end->node = node;
    end->other = other;
    partner_init(&end->partner, &node->engine);
    timer_init(&end->dialled, node->world->runtime, on_dialled);
    timer_init(&end->arrival, node->world->runtime, on_arrival);
    timer_init(&end->hang_up, node->world->runtime, on_hang_up);
    return node->ends[other->index] = end;
}

static void dial(struct partner *partner)
{
    struct link_end *end = end_of(partner);
    timer_start(&end->dialled, partner->is_connected ? 0 : HANDSHAKE_TRIPS * 2 * delay_ms(end));
}

static uint64_t received_bytes(const struct partner *partner)
{
    const struct link_end *end = end_of(partner);
    return end->received_bytes +
           (end->other->options.chatters ? 100 * world_now_ms(end->node->world) : 0);
}

static void ban(struct partner *partner, const char *reason)
{
    struct link_end *end = end_of(partner);
    cr_assert(end->other->options.lies, "honest node %zu was banned: %s", end->other->index,
              reason);
    end->node->has_banned[end->other->index] = true;
    if (partner->is_connected)
        timer_start(&end->hang_up, 0);
}

static void hang_up(struct partner *partner, const char *reason)
{
    (void)reason;
    end_of(partner)->node->hang_ups++;
    timer_start(&end_of(partner)->hang_up, 0);
}

static void let_go(struct partner *partner)
{
    struct link_end *end = end_of(partner);
    timer_stop(&end->dialled);
    if (partner->is_connected)
        return;
    partner_fini(partner);
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        buffer_fini(&end->unsent[lane]);
        buffer_fini(&end->partial[lane]);
    }
    end->node->ends[end->other->index] = NULL;
    free(end);
}

const struct engine_transport sim_transport = { dial,       write_lane,     queued_bytes,
                                                close_lane, received_bytes, ban,
                                                let_go,     hang_up };

struct source *sim_source(struct sim_node *node, struct sim_node *other)
{
    char name[32];
    snprintf(name, sizeof name, "node %zu", other->index);
    return partner_source(&end_towards(node, other)->partner, name);
}

void sim_disconnect_all(struct sim_node *node)
{
    for (size_t i = 0; i < node->world->node_count; i++) {
        if (node->ends[i] != NULL && node->ends[i]->partner.is_connected)
            on_hang_up(&node->ends[i]->hang_up);
    }
}

void sim_set_down(struct sim_node *node, bool is_down)
{
    node->is_down = is_down;
    if (is_down)
        sim_disconnect_all(node);
}

void sim_set_stalled(struct sim_node *node, bool is_stalled)
{
    node->is_stalled = is_stalled;
    for (size_t i = 0; i < node->world->node_count && !is_stalled; i++) {
        struct link_end *end = node->ends[i];
        if (end != NULL && end->partner.is_connected) {
            start_sending(end);
            start_sending(far_end(end));
            timer_start(&end->arrival, 0);
        }
    }
}
