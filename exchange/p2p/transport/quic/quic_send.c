// Fills packets, and gathers those of one size and path so that they leave in one system call.
#include "exchange/p2p/transport/quic/quic_state.h"

#include <errno.h>
#include <string.h>

enum { PACKETS_PER_BURST = 44, BURSTS_PER_BATCH = 4 }; // a burst is within UDP's 64 KiB

struct burst {
    uint8_t bytes[PACKETS_PER_BURST * QUIC_MAX_PACKET_BYTES];
    size_t start, end; // of the packets that have not left
    size_t packet_bytes;
    ngtcp2_path_storage path;
};

static void flush(struct quic_muxer *self, struct burst *burst)
{
    const struct view packets = view_of(burst->bytes + burst->start, burst->end - burst->start);
    burst->start = burst->end;
    const int failure = packets.length == 0
                            ? 0
                            : self->endpoint->events->send(self->endpoint, &burst->path.path,
                                                           packets, burst->packet_bytes);
    // Later, a lost route is like any other loss.
    if (failure != 0 && failure != EAGAIN && !self->base.is_connected)
        self->base.events->failed(&self->base, strerror(failure));
}

static void add_packet(struct quic_muxer *self, struct burst *burst, const ngtcp2_path *path,
                       size_t length)
{
    if (length > burst->packet_bytes || !ngtcp2.path_eq(path, &burst->path.path))
        flush(self, burst);
    if (burst->start == burst->end) {
        burst->packet_bytes = length;
        ngtcp2.path_copy(&burst->path.path, path);
    }
    burst->end += length;
    if (length < burst->packet_bytes)
        flush(self, burst);
}

// Returns its length, 0 if nothing can leave now, or ngtcp2's error.
static ngtcp2_ssize write_packet(struct quic_muxer *self, ngtcp2_path *path, uint8_t *into,
                                 size_t *bulk_bytes, ngtcp2_tstamp now)
{
    for (;;) {
        const struct quic_offer offer = quic_streams_offer(self, bulk_bytes);
        const ngtcp2_vec data = { (uint8_t *)offer.bytes.data, offer.bytes.length };
        const uint32_t flags = (offer.stream != NULL ? NGTCP2_WRITE_STREAM_FLAG_MORE : 0) |
                               (offer.is_last ? NGTCP2_WRITE_STREAM_FLAG_FIN : 0);
        ngtcp2_ssize taken = -1;
        const ngtcp2_ssize result = ngtcp2.conn_writev_stream_versioned(
            self->conn, path, NGTCP2_PKT_INFO_VERSION, NULL, into, QUIC_MAX_PACKET_BYTES, &taken,
            flags, offer.id, &data, data.len > 0, now);
        if (offer.stream == NULL)
            return result;
        quic_streams_settle_offer(&offer, result, taken);
        self->is_blocked |= result == 0;
        if (result != NGTCP2_ERR_WRITE_MORE && result != NGTCP2_ERR_STREAM_DATA_BLOCKED &&
            result != NGTCP2_ERR_STREAM_SHUT_WR && result != NGTCP2_ERR_STREAM_NOT_FOUND)
            return result;
    }
}

// Returns whether more may follow.
static bool send_burst(struct quic_muxer *self, size_t *bulk_bytes)
{
    struct burst burst;
    ngtcp2_path_storage path;
    burst.start = burst.end = burst.packet_bytes = 0;
    ngtcp2.path_storage_zero(&burst.path);
    ngtcp2.path_storage_zero(&path);
    const ngtcp2_tstamp now = quic_now(self->endpoint);
    ngtcp2_ssize length = 1;
    for (size_t count = 0; count < PACKETS_PER_BURST && length > 0; count++) {
        length = write_packet(self, &path.path, burst.bytes + burst.end, bulk_bytes, now);
        if (length > 0)
            add_packet(self, &burst, &path.path, (size_t)length);
    }
    flush(self, &burst);
    if (length < 0)
        quic_muxer_fail(self, (int)length);
    else if (self->is_established) // pacing by the guessed round trip would stall a handshake
        ngtcp2.conn_update_pkt_tx_time(self->conn, now);
    return length > 0;
}

size_t quic_send(struct muxer *muxer, size_t bulk_bytes)
{
    struct quic_muxer *self = quic_muxer_of(muxer);
    size_t bulk_left = bulk_bytes;
    bool has_more = true;
    for (size_t count = 0; count < BURSTS_PER_BATCH && has_more && !muxer->is_closing; count++)
        has_more = send_burst(self, &bulk_left);
    if (muxer->is_closing)
        return bulk_bytes - bulk_left;
    if (has_more)
        task_wake(&self->pass);
    quic_muxer_set_expiry(self);
    return bulk_bytes - bulk_left;
}
