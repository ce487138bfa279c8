#include "daemon/control/wire.h"

#include "blockstore/store.h"
#include "runtime/base/memory.h"

#include <nanomsg/nn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = 8 };

enum want_flag { WANT_URGENT = 1, WANT_LINKS_ONLY = 2 };
enum delivery_kind { DELIVERY_BLOCK, DELIVERY_SIZE_ONLY, DELIVERY_FAILED };

static bool malformed(struct error *error)
{
    return FAIL(error, STATUS_FAILED, "malformed control message");
}

static bool has_descriptors(unsigned count)
{
    const int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return false;
    const bool has_rest = count == 1 || has_descriptors(count - 1);
    close(fd);
    return has_rest;
}

static bool configure(int socket)
{
    const int max_bytes = CONTROL_MAX_MESSAGE_BYTES;
    const int buffer_bytes = CONTROL_BATCH_BYTES; // the kernel may grant less
    return nn_setsockopt(socket, NN_SOL_SOCKET, NN_RCVMAXSIZE, &max_bytes, sizeof max_bytes) == 0 &&
           nn_setsockopt(socket, NN_SOL_SOCKET, NN_SNDBUF, &buffer_bytes, sizeof buffer_bytes) == 0;
}

int wire_open(int domain, int protocol)
{
    // nanomsg hangs or aborts if descriptors run out while it starts.
    const int socket = has_descriptors(SPARE_DESCRIPTORS) ? nn_socket(domain, protocol) : -1;
    if (socket < 0 || configure(socket))
        return socket;
    nn_close(socket);
    return -1;
}

void route_send(struct reply_route *route, void *message)
{
    struct nn_iovec body = { &message, NN_MSG };
    const struct nn_msghdr envelope = { &body, 1, &route->header, NN_MSG };
    // A reply that is lost here is asked for again.
    if (nn_sendmsg(route->socket, &envelope, NN_DONTWAIT) < 0)
        nn_freemsg(message);
    route->header = NULL;
}

void route_drop(struct reply_route *route)
{
    if (route->header != NULL)
        nn_freemsg(route->header);
    route->header = NULL;
}

static void free_received(void *received)
{
    nn_freemsg(received);
}

bool message_decode(void *received, size_t length, struct message *message, struct error *error)
{
    *message = (struct message){ .bytes = blob_adopt(received, length, free_received) };
    message->records = blob_view(message->bytes);
    struct view header;
    if (view_take_prefixed(&message->records, &header))
        message->header = json_loadb((const char *)header.data, header.length, 0, NULL);
    return json_is_object(message->header) || malformed(error);
}

void message_fini(struct message *message)
{
    json_decref(message->header);
    blob_release(message->bytes);
    *message = (struct message){ 0 };
}

void *message_encode(const json_t *header, const struct view *pieces, size_t piece_count)
{
    char *text = memory_require(json_dumps(header, JSON_COMPACT));
    const size_t text_length = strlen(text);
    uint8_t prefix[VARINT_MAX_BYTES];
    const struct view head[] = { view_of(prefix, varint_encode(text_length, prefix)),
                                 view_of(text, text_length) };
    const size_t head_length = views_length(head, COUNT_OF(head));
    uint8_t *message =
        memory_require(nn_allocmsg(head_length + views_length(pieces, piece_count), 0));
    views_gather(head, COUNT_OF(head), message);
    views_gather(pieces, piece_count, message + head_length);
    free(text);
    return message;
}

void wire_append_want(struct buffer *records, const struct want *want)
{
    buffer_append_varint(records, want->tag);
    buffer_append_varint(records, want->size_hint);
    buffer_append_varint(records, (want->urgent ? WANT_URGENT : 0U) |
                                      (want->links_only ? WANT_LINKS_ONLY : 0U));
    buffer_append(records, cid_bytes(&want->cid));
}

bool wire_take_want(struct view *records, struct want *want, struct error *error)
{
    uint64_t size_hint = 0;
    uint64_t flags = 0;
    if (!view_take_varint(records, &want->tag) || !view_take_varint(records, &size_hint) ||
        !view_take_varint(records, &flags))
        return malformed(error);
    want->size_hint = (uint32_t)size_hint;
    want->urgent = (flags & WANT_URGENT) != 0;
    want->links_only = (flags & WANT_LINKS_ONLY) != 0;
    return cid_take(records, &want->cid, error);
}

void wire_append_block_head(struct buffer *records, const struct cid *cid, size_t data_length)
{
    buffer_append(records, cid_bytes(cid));
    buffer_append_varint(records, data_length);
}

bool wire_take_block(struct view *records, struct cid *cid, struct view *data, struct error *error)
{
    return cid_take(records, cid, error) && (view_take_prefixed(records, data) || malformed(error));
}

struct leaf_record leaf_record_of(const struct cid *cid, struct view block, struct view data,
                                  uint64_t offset)
{
    if (data.length == 0 || block.length - data.length > LEAF_MAX_FRAMING_BYTES)
        return (struct leaf_record){ .cid = *cid, .head = block };
    const size_t head_bytes = (size_t)(data.data - block.data);
    return (struct leaf_record){
        .cid = *cid,
        .offset = offset,
        .length = (uint32_t)data.length,
        .head = view_of(block.data, head_bytes),
        .tail = view_of(data.data + data.length, block.length - head_bytes - data.length),
    };
}

void wire_append_leaf(struct buffer *records, const struct leaf_record *leaf)
{
    buffer_append_prefixed(records, leaf->path);
    buffer_append_varint(records, leaf->device);
    buffer_append_varint(records, leaf->inode);
    buffer_append_varint(records, leaf->offset);
    buffer_append_varint(records, leaf->length);
    buffer_append_varint(records, leaf->is_hint);
    buffer_append_prefixed(records, leaf->head);
    buffer_append_prefixed(records, leaf->tail);
    buffer_append(records, cid_bytes(&leaf->cid));
}

bool wire_take_leaf(struct view *records, struct leaf_record *leaf, struct error *error)
{
    uint64_t length = 0;
    uint64_t is_hint = 0;
    if (!view_take_prefixed(records, &leaf->path) || !view_take_varint(records, &leaf->device) ||
        !view_take_varint(records, &leaf->inode) || !view_take_varint(records, &leaf->offset) ||
        !view_take_varint(records, &length) || !view_take_varint(records, &is_hint) ||
        !view_take_prefixed(records, &leaf->head) || !view_take_prefixed(records, &leaf->tail))
        return malformed(error);
    const size_t framing_bytes = leaf->head.length + leaf->tail.length;
    if (length > 0 &&
        (framing_bytes > LEAF_MAX_FRAMING_BYTES || length > BLOCK_MAX_BYTES - framing_bytes))
        return malformed(error);
    leaf->length = (uint32_t)length;
    leaf->is_hint = is_hint != 0 && length > 0;
    return cid_take(records, &leaf->cid, error) && cid_check(&leaf->cid, error);
}

void wire_append_delivery_head(struct buffer *records, const struct delivery *delivery)
{
    buffer_append_varint(records, delivery->tag);
    if (delivery->error != NULL) {
        buffer_append_varint(records, DELIVERY_FAILED);
        buffer_append_varint(records, delivery->error->status);
        buffer_append_prefixed(records, view_of_string(delivery->error->message));
    } else if (delivery->block == NULL) {
        buffer_append_varint(records, DELIVERY_SIZE_ONLY);
        buffer_append_varint(records, delivery->size);
    } else {
        buffer_append_varint(records, DELIVERY_BLOCK);
        wire_append_block_head(records, &delivery->block->cid, delivery->block->data.length);
    }
}

bool wire_take_delivery(struct message *message, struct delivery *delivery, struct error *failure)
{
    struct view *records = &message->records;
    uint64_t kind = 0;
    uint64_t number = 0;
    struct view bytes;
    *delivery = (struct delivery){ 0 };
    if (!view_take_varint(records, &delivery->tag) || !view_take_varint(records, &kind))
        return false;

    if (kind == DELIVERY_BLOCK) {
        struct cid cid;
        if (!wire_take_block(records, &cid, &bytes, failure))
            return false;
        delivery->block = block_new(&cid, bytes, message->bytes);
        number = bytes.length;
    } else if (!view_take_varint(records, &number)) {
        return false;
    }
    if (kind != DELIVERY_FAILED) {
        delivery->size = (uint32_t)number;
        return true;
    }
    if (!view_take_prefixed(records, &bytes))
        return false;
    error_set(failure, failure_status(number), "%.*s", VIEW_PRINTF(bytes));
    delivery->error = failure;
    return true;
}
