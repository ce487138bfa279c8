#include "daemon/core/seen_file.h"

#include <sys/stat.h>
#include <unistd.h>

bool seen_file_check_user(const struct core *core, uint64_t user, struct error *error)
{
    if (core_control_group(core) != NULL)
        return FAIL(error, STATUS_USAGE,
                    "the daemon takes commands from a group, so it opens nobody's files");
    return user == geteuid() ||
           FAIL(error, STATUS_USAGE, "the daemon runs as another user, and opens only their files");
}

bool seen_file_check(const struct seen_file *file, struct error *error)
{
    struct stat status;
    if (file->path[0] != '/')
        return FAIL(error, STATUS_USAGE, "%s is not an absolute path", file->path);
    if (stat(file->path, &status) != 0 ||
        access(file->path, S_ISDIR(status.st_mode) ? X_OK : R_OK) != 0)
        return FAIL_ERRNO(error, STATUS_USAGE, "the node cannot open %s", file->path);
    return (status.st_dev == file->device && status.st_ino == file->inode) ||
           FAIL(error, STATUS_USAGE, "the node sees another file at %s", file->path);
}
