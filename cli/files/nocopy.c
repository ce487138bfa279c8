#include "cli/files/nocopy.h"

#include "cli/files/local_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool nocopy_check(struct client *client, const char *path, struct error *error)
{
    char *whole = local_path_resolve(path);
    struct stat status = { 0 };
    while (stat(whole, &status) != 0 && strrchr(whole, '/') != whole)
        *strrchr(whole, '/') = '\0';
    const char *existing = status.st_ino != 0 || stat("/", &status) != 0 ? whole : "/";
    const bool is_seen = client_check_file(client, existing, &status, error);
    free(whole);
    return is_seen || (error->status == STATUS_USAGE && FAIL_WITHIN(error, "--nocopy"));
}

bool nocopy_sync(const char *path, struct error *error)
{
    struct stat status;
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) // a symlink to nothing, which is stored as a copy
        return true;
    const bool is_synced =
        (fstat(fd, &status) == 0 && (S_ISDIR(status.st_mode) ? syncfs(fd) : fsync(fd)) == 0) ||
        errno == EINVAL || errno == EROFS || // a file system that has nothing to write
        FAIL_ERRNO(error, STATUS_STORAGE, "%s: cannot sync it", path);
    close(fd);
    return is_synced;
}
