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
    enum outbound outbound;
    size_t length; // 0 for the end of the outbound's stream
    uint8_t bytes[];
};

enum in_stream_state { IN_STREAM_CLOSED, IN_STREAM_IN_FIRST_MESSAGE, IN_STREAM_OPEN };

struct link_end {
    struct bitswap_peer peer;
    struct sim_node *node, *other;
    struct buffer unsent[OUTBOUND_COUNT], partial[OUTBOUND_COUNT];
    size_t sent[OUTBOUND_COUNT];
    enum in_stream_state in_streams[OUTBOUND_COUNT];
    struct link sending;
    struct list incoming;
    uint64_t received_bytes;
    struct timer dialled, arrival, disconnect;
};

static struct link_end *end_of(const struct bitswap_peer *peer)
{
    return CONTAINER_OF(peer, struct link_end, peer);
}

static struct link_end *far_end(const struct link_end *end)
{
    return end->other->ends[end->node->index];
}

static uint64_t delay_ms(const struct link_end *end)
{
    return end->node->options.delay_ms + end->other->options.delay_ms;
}

static size_t queued_bytes(const struct bitswap_peer *peer, enum outbound outbound)
{
    return end_of(peer)->unsent[outbound].length - end_of(peer)->sent[outbound];
}

static void set_in_stream(struct link_end *end, enum outbound outbound, enum in_stream_state state)
{
    if (end->in_streams[outbound] == IN_STREAM_IN_FIRST_MESSAGE)
        bitswap_peer_message_ended(&end->peer);
    end->in_streams[outbound] = state;
    if (state == IN_STREAM_IN_FIRST_MESSAGE)
        bitswap_peer_message_begun(&end->peer, !end->other->options.is_foreign);
    else if (state == IN_STREAM_CLOSED)
        end->partial[outbound].length = 0;
}

static void take_messages(struct link_end *end, enum outbound outbound)
{
    struct view rest = buffer_view(&end->partial[outbound]);
    for (struct view bytes; view_take_prefixed(&rest, &bytes);) {
        cr_assert_leq(bytes.length, BITSWAP_MAX_MESSAGE_BYTES);
        set_in_stream(end, outbound, IN_STREAM_OPEN);
        const bool is_lost =
            outbound == OUTBOUND_CONTROL &&
            (end->other->options.is_old ||
             random_chance(&end->node->world->random, end->node->options.loss_percent));
        struct blob *message = blob_copy(bytes);
        cr_assert(is_lost || bitswap_peer_receive(&end->peer, message));
        blob_release(message);
    }
    if (rest.length < end->partial[outbound].length)
        buffer_drop_front(&end->partial[outbound], end->partial[outbound].length - rest.length);
    if (end->partial[outbound].length == 0) // a large fleet has tens of thousands of these
        buffer_fini(&end->partial[outbound]);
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
        // A real old peer would not have sent those answers, which would pass for a slow block.
        if (frame->outbound == OUTBOUND_BLOCKS || !end->other->options.is_old)
            end->received_bytes += frame->length;
        if (frame->length == 0)
            set_in_stream(end, frame->outbound, IN_STREAM_CLOSED);
        else if (end->in_streams[frame->outbound] == IN_STREAM_CLOSED)
            set_in_stream(end, frame->outbound, IN_STREAM_IN_FIRST_MESSAGE);
        buffer_append(&end->partial[frame->outbound], view_of(frame->bytes, frame->length));
        take_messages(end, frame->outbound);
        free(frame);
    }
}

static void send_frame(struct link_end *end, enum outbound outbound, size_t length)
{
    struct link_end *far = far_end(end);
    struct frame *frame = memory_allocate(sizeof *frame + length);
    *frame = (struct frame){ .due_ms = world_now_ms(end->node->world) + delay_ms(end),
                             .outbound = outbound,
                             .length = length };
    if (length > 0)
        memcpy(frame->bytes, end->unsent[outbound].data + end->sent[outbound], length);
    end->sent[outbound] += length;
    if (end->sent[outbound] > end->unsent[outbound].length / 2) {
        buffer_drop_front(&end->unsent[outbound], end->sent[outbound]);
        end->sent[outbound] = 0;
    }
    if (end->unsent[outbound].length == 0)
        buffer_fini(&end->unsent[outbound]);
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
        const enum outbound outbound =
            queued_bytes(&end->peer, OUTBOUND_CONTROL) > 0 ? OUTBOUND_CONTROL : OUTBOUND_BLOCKS;
        const size_t length = MIN(queued_bytes(&end->peer, outbound), frame_bytes);
        if (length == 0 || end->other->is_stalled || end->other->is_deaf)
            continue;
        send_frame(end, outbound, length);
        rate_limit_spend(&node->uplink, length, now_us);
        list_append(&node->sending, &end->sending);
        bitswap_peer_drained(&end->peer, outbound);
    }
}

static void write_outbound(struct bitswap_peer *peer, enum outbound outbound, struct view bytes,
                           struct blob *owner_or_null)
{
    (void)owner_or_null;
    cr_assert(peer->is_connected);
    buffer_append(&end_of(peer)->unsent[outbound], bytes);
    start_sending(end_of(peer));
}

static void close_outbound(struct bitswap_peer *peer, enum outbound outbound)
{
    struct link_end *end = end_of(peer);
    if (peer->is_connected)
        send_frame(end, outbound, 0);
    end->unsent[outbound].length = end->sent[outbound] = 0;
}

static void drop_traffic(struct link_end *end)
{
    for (struct frame *frame; (frame = LIST_POP(&end->incoming, struct frame, link)) != NULL;)
        free(frame);
    for (enum outbound outbound = 0; outbound < OUTBOUND_COUNT; outbound++)
        set_in_stream(end, outbound, IN_STREAM_CLOSED);
    end->received_bytes = 0;
    list_remove(&end->sending);
    timer_stop(&end->arrival);
    timer_stop(&end->disconnect);
}

static void on_disconnect(struct timer *timer)
{
    struct link_end *end = CONTAINER_OF(timer, struct link_end, disconnect);
    struct link_end *const both[] = { end, far_end(end) };
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        drop_traffic(both[i]);
        sim_break_channels(both[i]->node, both[i]->other);
        bitswap_peer_disconnected(&both[i]->peer, "connection lost");
    }
}

static struct link_end *end_towards(struct sim_node *node, struct sim_node *other);

static void on_dialled(struct timer *timer)
{
    struct link_end *end = CONTAINER_OF(timer, struct link_end, dialled);
    struct sim_node *node = end->node;
    struct sim_node *other = end->other;
    if (other->is_down || node->has_banned[other->index] || other->has_banned[node->index]) {
        bitswap_peer_unreachable(&end->peer, "connection refused");
        return;
    }
    bitswap_peer_connected(&end_towards(other, node)->peer);
    bitswap_peer_connected(&end->peer);
    if (other->options.is_old)
        bitswap_peer_speaks(&end->peer, BITSWAP_1_1);
}

static struct link_end *end_towards(struct sim_node *node, struct sim_node *other)
{
    if (node->ends[other->index] != NULL)
        return node->ends[other->index];
    struct link_end *end = NEW(struct link_end);
    end->node = node;
    end->other = other;
    bitswap_peer_init(&end->peer, &node->engine);
    timer_init(&end->dialled, node->world->runtime, on_dialled);
    timer_init(&end->arrival, node->world->runtime, on_arrival);
    timer_init(&end->disconnect, node->world->runtime, on_disconnect);
    return node->ends[other->index] = end;
}

static void dial(struct bitswap_peer *peer)
{
    struct link_end *end = end_of(peer);
    timer_start(&end->dialled, peer->is_connected ? 0 : HANDSHAKE_TRIPS * 2 * delay_ms(end));
}

static uint64_t received_bytes(const struct bitswap_peer *peer)
{
    const struct link_end *end = end_of(peer);
    return end->received_bytes +
           (end->other->options.sends_noise ? 100 * world_now_ms(end->node->world) : 0);
}

static void ban(struct bitswap_peer *peer, const char *reason)
{
    struct link_end *end = end_of(peer);
    cr_assert(end->other->options.lies, "honest node %zu was banned: %s", end->other->index,
              reason);
    end->node->has_banned[end->other->index] = true;
    if (peer->is_connected)
        timer_start(&end->disconnect, 0);
}

static void disconnect(struct bitswap_peer *peer, const char *reason)
{
    (void)reason;
    end_of(peer)->node->disconnects++;
    timer_start(&end_of(peer)->disconnect, 0);
}

static void release(struct bitswap_peer *peer)
{
    struct link_end *end = end_of(peer);
    timer_stop(&end->dialled);
    if (peer->is_connected)
        return;
    bitswap_peer_fini(peer);
    for (enum outbound outbound = 0; outbound < OUTBOUND_COUNT; outbound++) {
        buffer_fini(&end->unsent[outbound]);
        buffer_fini(&end->partial[outbound]);
    }
    end->node->ends[end->other->index] = NULL;
    free(end);
}

const struct engine_transport sim_transport = {
    dial, write_outbound, queued_bytes, close_outbound, received_bytes,
    ban,  release,        disconnect,   NULL,           NULL
};

struct source *sim_source(struct sim_node *node, struct sim_node *other)
{
    char name[32];
    snprintf(name, sizeof name, "node %zu", other->index);
    return bitswap_peer_source(&end_towards(node, other)->peer, name);
}

bool sim_is_connected(const struct sim_node *node, const struct sim_node *other)
{
    return node->ends[other->index] != NULL && node->ends[other->index]->peer.is_connected;
}

void sim_disconnect(struct sim_node *node, struct sim_node *other)
{
    if (sim_is_connected(node, other))
        timer_start(&node->ends[other->index]->disconnect, 0);
}

void sim_disconnect_all(struct sim_node *node)
{
    for (size_t i = 0; i < node->world->node_count; i++) {
        if (node->ends[i] != NULL && node->ends[i]->peer.is_connected)
            on_disconnect(&node->ends[i]->disconnect);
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
        if (end != NULL && end->peer.is_connected) {
            start_sending(end);
            start_sending(far_end(end));
            timer_start(&end->arrival, 0);
        }
    }
}
