// Who is using a repository: the locks of repository.h.
#include "daemon/config/repository.h"
#include "runtime/base/poll_wait.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <unistd.h>

// An instance or client locks one byte, chosen at random within its range.
#define RANGE_BYTES ((off_t)1 << 52)
#define OWNER_AT 0
#define RESERVATION_AT 1
#define HELPERS_AT (1 * RANGE_BYTES)
#define DAEMONS_AT (2 * RANGE_BYTES)
#define CLIENTS_AT (3 * RANGE_BYTES)
#define PUBLISHED_AT(slot) ((4 + (off_t)(slot)) * RANGE_BYTES)

enum { GUARD_SLICE_US = 1000, GUARD_TIMEOUT_MS = 1000 };

static bool try_lock(const struct repository *repository, short type, off_t start, off_t length)
{
    struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length };
    return fcntl(repository->locks, F_OFD_SETLK, &lock) == 0;
}

// Where someone else's lock in that range starts, or -1. Only a writer can hold what F_RDLCK finds.
static off_t find_lock(const struct repository *repository, short type, off_t start, off_t length)
{
    struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length };
    const bool found = fcntl(repository->locks, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    return found ? lock.l_start : -1;
}

static off_t random_place(off_t range_at)
{
    uint64_t number = 0;
    randombytes_buf(&number, sizeof number);
    return range_at + (off_t)(number % (uint64_t)RANGE_BYTES);
}

bool repository_try_reserve(const struct repository *repository)
{
    return try_lock(repository, F_WRLCK, RESERVATION_AT, 1);
}

bool repository_is_reserved(const struct repository *repository)
{
    return find_lock(repository, F_RDLCK, RESERVATION_AT, 1) >= 0;
}

bool repository_try_own(const struct repository *repository)
{
    return try_lock(repository, F_WRLCK, OWNER_AT, 1);
}

int repository_guard(const struct repository *repository, struct error *error)
{
    const int fd =
        repository->is_read_only
            ? open(repository->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
            : openat(repository->run_directory, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int kind = repository->is_read_only ? LOCK_SH : LOCK_EX;
    if (fd < 0) {
        error_set_errno(error, STATUS_STORAGE, "open the repository %s", repository->path);
        return -1;
    }
    // An owner that was killed loses its locks one after another.
    struct poll_wait wait = { .slice_us = GUARD_SLICE_US, .limit_ms = GUARD_TIMEOUT_MS };
    do {
        if (flock(fd, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return fd;
    } while (poll_wait_sleep(&wait));
    close(fd);
    error_set(error, STATUS_STORAGE,
              "another blockfetch process has %s open, by a read-only mount or since before run/ "
              "was removed: stop that process first",
              repository->path);
    return -1;
}

void repository_declare_ready(const struct repository *repository, bool is_daemon)
{
    try_lock(repository, F_WRLCK, random_place(is_daemon ? DAEMONS_AT : HELPERS_AT), 1);
}

void repository_withdraw_daemon(const struct repository *repository)
{
    try_lock(repository, F_UNLCK, DAEMONS_AT, RANGE_BYTES);
}

struct repository_owner repository_owner(const struct repository *repository)
{
    const off_t at = find_lock(repository, F_RDLCK, HELPERS_AT, 2 * RANGE_BYTES);
    return (struct repository_owner){ .instance = at < 0 ? 0 : (uint64_t)at,
                                      .is_daemon = at >= DAEMONS_AT };
}

void repository_publish(const struct repository *repository, unsigned slot, uint64_t value)
{
    try_lock(repository, F_WRLCK, PUBLISHED_AT(slot) + (off_t)value, 1);
}

uint64_t repository_published(const struct repository *repository, unsigned slot)
{
    const off_t at = find_lock(repository, F_RDLCK, PUBLISHED_AT(slot), RANGE_BYTES);
    return at < 0 ? REPOSITORY_MAX_PUBLISHED : (uint64_t)(at - PUBLISHED_AT(slot));
}

uint64_t repository_try_join(const struct repository *repository)
{
    const off_t at = random_place(CLIENTS_AT);
    return try_lock(repository, F_RDLCK, at, 1) ? (uint64_t)at : 0;
}

void repository_leave(const struct repository *repository, uint64_t client)
{
    try_lock(repository, F_UNLCK, (off_t)client, 1);
}

bool repository_has_client(const struct repository *repository, uint64_t client)
{
    return client >= CLIENTS_AT && client < CLIENTS_AT + RANGE_BYTES &&
           find_lock(repository, F_WRLCK, (off_t)client, 1) >= 0;
}

bool repository_try_bar_clients(const struct repository *repository)
{
    return try_lock(repository, F_WRLCK, CLIENTS_AT, RANGE_BYTES);
}
