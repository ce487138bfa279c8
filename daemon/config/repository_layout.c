#include "daemon/config/repository_layout.h"

#include "runtime/base/file.h"
#include "runtime/base/memory.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool repository_uses_name(const char *name)
{
    static const char *const patterns[] = {
        "run",        "keys",      "store",      "store.new",    "api",
        "api.token*", "identity*", "swarm.key*", "blockfetch.*",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

static bool has_file(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, 0) == 0 && S_ISREG(status.st_mode);
}

static bool has_keys(int directory)
{
    struct stat status;
    return fstatat(directory, "keys", &status, 0) == 0 && S_ISDIR(status.st_mode);
}

// "identity" is a common name, so it counts alone only if it starts as libp2p's Ed25519 keys do.
static bool identity_is_a_key(int directory)
{
    static const uint8_t key_start[] = { 0x08, 0x01, 0x12, 0x40 };
    uint8_t start[sizeof key_start] = { 0 };
    size_t length = 0;
    const int fd = openat(directory, "identity", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool was_read = file_read(fd, start, sizeof start, &length);
    close(fd);
    return was_read && memcmp(start, key_start, sizeof start) == 0;
}

bool repository_is_at(int directory)
{
    const bool has_identity = has_file(directory, "identity");
    const bool has_secret = has_identity || has_file(directory, "swarm.key") ||
                            has_file(directory, "api.token") || has_keys(directory);
    if (has_file(directory, "store/format"))
        return has_secret || has_file(directory, "store/index") || has_file(directory, "run/locks");
    return (has_secret &&
            (has_file(directory, "run/locks") || has_file(directory, "blockfetch.conf"))) ||
           (has_identity && identity_is_a_key(directory));
}

static bool is_repository(const char *path)
{
    const int directory = open(path[0] != '\0' ? path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return false;
    const bool is_one = repository_is_at(directory);
    close(directory);
    return is_one;
}

char *repository_around(const char *path)
{
    char *real = realpath(path, NULL);
    if (real == NULL || is_repository(real))
        return real;
    for (char *slash; (slash = strrchr(real, '/')) != NULL;) {
        *slash = '\0';
        if (repository_uses_name(slash + 1) && is_repository(real))
            return real;
    }
    free(real);
    return NULL;
}
