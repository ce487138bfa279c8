#include "daemon/control/shared_memory.h"

#include "runtime/base/json_fields.h"
#include "runtime/base/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAME_FORMAT "blockfetch-%" PRIu64

enum { SPARE = SHARED_MEMORY_SLOTS, NO_SLOT };

// Only what is used takes up memory.
struct shared_memory_half {
    uint8_t slots[SHARED_MEMORY_SLOTS + 1][SHARED_MEMORY_SLOT_BYTES];
    alignas(4096) atomic_bool is_in_use[SHARED_MEMORY_SLOTS];
};

enum { SHARED_MEMORY_BYTES = 2 * sizeof(struct shared_memory_half) };

static void unmap(void *memory)
{
    munmap(memory, SHARED_MEMORY_BYTES);
}

static bool map(struct shared_memory *shared, int fd, bool is_node)
{
    struct shared_memory_half *halves =
        mmap(NULL, SHARED_MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (halves == MAP_FAILED)
        return false;
    shared->memory = blob_adopt(halves, SHARED_MEMORY_BYTES, unmap);
    shared->outgoing = &halves[is_node];
    shared->incoming = &halves[!is_node];
    return true;
}

void shared_memory_offer(struct shared_memory *shared, uint64_t client, json_t *header)
{
    char *name = memory_printf(NAME_FORMAT, client);
    const int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    free(name);
    if (fd < 0)
        return;
    // Sealed, or a command could cut it short under the node.
    if (ftruncate(fd, SHARED_MEMORY_BYTES) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0 || !map(shared, fd, true)) {
        close(fd);
        return;
    }
    shared->fd = fd;
    json_object_set_new(header, "shared_at", json_sprintf("/proc/%d/fd/%d", getpid(), fd));
}

// In another container the path may lead to anything, so the name is checked before it is opened.
static bool leads_to_ours(const char *path, uint64_t client)
{
    char target[64] = "";
    char *expected = memory_printf("/memfd:" NAME_FORMAT " (deleted)", client);
    const bool matches =
        readlink(path, target, sizeof target - 1) > 0 && strcmp(target, expected) == 0;
    free(expected);
    return matches;
}

void shared_memory_accept(struct shared_memory *shared, uint64_t client, const json_t *header)
{
    const char *path = field_text(header, "shared_at");
    if (path[0] == '\0' || shared->memory != NULL || !leads_to_ours(path, client))
        return;
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    shared->is_shared = lseek(fd, 0, SEEK_END) == SHARED_MEMORY_BYTES && map(shared, fd, false);
    close(fd);
}

void shared_memory_fini(struct shared_memory *shared)
{
    blob_release(shared->memory);
    if (shared->fd > 0)
        close(shared->fd);
    *shared = (struct shared_memory){ 0 };
}

// The first that is free, so that few are ever touched; else the spare.
static size_t take_slot(const struct shared_memory *shared)
{
    size_t slot = 0;
    while (slot < SPARE && atomic_exchange(&shared->outgoing->is_in_use[slot], true))
        slot++;
    return slot;
}

uint8_t *shared_memory_room(const struct shared_memory *shared)
{
    const size_t slot = shared->is_shared ? take_slot(shared) : SPARE;
    return slot == SPARE ? NULL : shared->outgoing->slots[slot];
}

static size_t load_slot(const struct shared_memory *shared, const struct view *pieces,
                        size_t piece_count)
{
    for (size_t slot = 0; shared->is_shared && piece_count == 1 && slot < SPARE; slot++) {
        if (pieces[0].data == shared->outgoing->slots[slot])
            return slot;
    }
    const size_t length = views_length(pieces, piece_count);
    if (!shared->is_shared || length < SHARED_MEMORY_MIN_BYTES || length > SHARED_MEMORY_SLOT_BYTES)
        return NO_SLOT;
    const size_t slot = take_slot(shared);
    views_gather(pieces, piece_count, shared->outgoing->slots[slot]);
    return slot;
}

// The member "shared" tells that its sender has the shared memory, and how many bytes it put in
// "slot".
void *shared_memory_encode(const struct shared_memory *shared, json_t *header,
                           const struct view *pieces, size_t piece_count)
{
    // Only one copy of a repeated message is received, so a second slot would never be freed.
    if (field_number(header, "shared") > 0)
        return message_encode(header, NULL, 0);
    const size_t slot = load_slot(shared, pieces, piece_count);
    const bool is_used = slot != NO_SLOT;
    if (shared->is_shared)
        field_set_number(header, "shared", is_used ? views_length(pieces, piece_count) : 0);
    if (is_used)
        field_set_number(header, "slot", slot);
    return message_encode(header, pieces, is_used ? 0 : piece_count);
}

// The records may outlive the shared memory.
struct loan {
    struct blob *memory;
    atomic_bool *is_in_use;
};

static void end_loan(void *owner)
{
    struct loan *loan = owner;
    atomic_store(loan->is_in_use, false);
    blob_release(loan->memory);
    free(loan);
}

static struct blob *borrow_slot(const struct shared_memory *shared, size_t slot, size_t length)
{
    struct loan *loan = NEW(struct loan);
    *loan = (struct loan){ blob_retain(shared->memory), &shared->incoming->is_in_use[slot] };
    return blob_borrow(shared->incoming->slots[slot], length, end_loan, loan);
}

bool shared_memory_unload(struct shared_memory *shared, struct message *message,
                          struct error *error)
{
    if (json_object_get(message->header, "shared") == NULL)
        return true;
    const uint64_t length = field_number(message->header, "shared");
    const uint64_t slot = field_number(message->header, "slot");
    if (shared->memory == NULL || length > SHARED_MEMORY_SLOT_BYTES || slot > SPARE)
        return FAIL(error, STATUS_FAILED, "malformed control message");
    shared->is_shared = true;
    if (length > 0) {
        blob_release(message->bytes);
        message->bytes = slot == SPARE ? blob_copy(view_of(shared->incoming->slots[slot], length))
                                       : borrow_slot(shared, slot, length);
        message->records = blob_view(message->bytes);
    }
    return true;
}
