#include "daemon/control/tray.h"

#include "runtime/json_fields.h"
#include "runtime/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAME_FORMAT "blockfetch-%" PRIu64

enum { HALF_BYTES = 4 << 20, TRAY_BYTES = 2 * HALF_BYTES }; // only what is used takes up memory

static bool map(struct tray *tray, int fd, bool is_node)
{
    uint8_t *memory = mmap(NULL, TRAY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    tray->memory = memory;
    tray->outgoing = is_node ? memory : memory + HALF_BYTES;
    tray->incoming = is_node ? memory + HALF_BYTES : memory;
    return true;
}

void tray_offer(struct tray *tray, uint64_t client, json_t *header)
{
    char *name = memory_printf(NAME_FORMAT, client);
    const int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    free(name);
    if (fd < 0)
        return;
    // Sealed, or a command could cut it short under the node.
    if (ftruncate(fd, TRAY_BYTES) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0 || !map(tray, fd, true)) {
        close(fd);
        return;
    }
    tray->fd = fd;
    json_object_set_new(header, "tray_at", json_sprintf("/proc/%d/fd/%d", getpid(), fd));
}

// In another container the path may lead to anything, so the name is checked before it is opened.
static bool leads_to_tray(const char *path, uint64_t client)
{
    char target[64] = "";
    char *expected = memory_printf("/memfd:" NAME_FORMAT " (deleted)", client);
    const bool matches =
        readlink(path, target, sizeof target - 1) > 0 && strcmp(target, expected) == 0;
    free(expected);
    return matches;
}

void tray_accept(struct tray *tray, uint64_t client, const json_t *header)
{
    const char *path = field_text(header, "tray_at");
    if (path[0] == '\0' || tray->memory != NULL || !leads_to_tray(path, client))
        return;
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    tray->is_shared = lseek(fd, 0, SEEK_END) == TRAY_BYTES && map(tray, fd, false);
    close(fd);
}

void tray_fini(struct tray *tray)
{
    if (tray->memory != NULL)
        munmap(tray->memory, TRAY_BYTES);
    if (tray->fd > 0)
        close(tray->fd);
    *tray = (struct tray){ 0 };
}

// The member "tray" tells that its sender has the tray, and how many bytes it put there.
void *tray_encode(const struct tray *tray, json_t *header, const struct view *pieces,
                  size_t piece_count)
{
    const size_t length = views_length(pieces, piece_count);
    const bool is_used = tray->is_shared && length >= TRAY_MIN_BYTES && length <= HALF_BYTES;
    if (tray->is_shared)
        field_set_number(header, "tray", is_used ? length : 0);
    if (is_used)
        views_gather(pieces, piece_count, tray->outgoing);
    return message_encode(header, pieces, is_used ? 0 : piece_count);
}

bool tray_unload(struct tray *tray, struct message *message, struct error *error)
{
    if (json_object_get(message->header, "tray") == NULL)
        return true;
    const uint64_t length = field_number(message->header, "tray");
    if (tray->memory == NULL || length > HALF_BYTES)
        return FAIL(error, STATUS_FAILED, "malformed control message");
    tray->is_shared = true;
    if (length > 0) {
        blob_release(message->bytes);
        message->bytes = blob_copy(view_of(tray->incoming, length));
        message->records = blob_view(message->bytes);
    }
    return true;
}
