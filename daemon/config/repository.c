#include "daemon/config/repository.h"

#include "daemon/config/repository_layout.h"
#include "runtime/base/file.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOCKET_NAME "control.sock"

static bool make_directories(char *path)
{
    if (mkdir(path, 0700) == 0)
        return file_sync_parent(path);
    char *slash = strrchr(path, '/');
    if (errno != ENOENT || slash == NULL || slash == path)
        return errno == EEXIST;
    *slash = '\0';
    const bool has_parent = make_directories(path);
    *slash = '/';
    return has_parent && (mkdir(path, 0700) == 0 ? file_sync_parent(path) : errno == EEXIST);
}

// What a repository may hold before its first use, or while another command is making it.
static int is_unrelated(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0 &&
           !repository_uses_name(entry->d_name);
}

static bool is_marked(const struct repository *repository)
{
    static const char *const marks[] = { "run/locks", "store/format", "blockfetch.conf" };
    bool exists = false;
    for (size_t i = 0; i < COUNT_OF(marks) && !exists; i++) {
        char *path = repository_file(repository, marks[i]);
        exists = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        free(path);
    }
    return exists;
}

// A directory that is absent or unreadable passes: opening it deals with that.
static bool check_not_unrelated(const struct repository *repository, struct error *error)
{
    struct dirent **entries = NULL;
    const int count =
        is_marked(repository) ? 0 : scandir(repository->path, &entries, is_unrelated, alphasort);
    if (count > 0)
        error_set(error, STATUS_USAGE,
                  "%s is not a blockfetch repository, and holds other files such as \"%s\": give "
                  "--repo a new or empty directory",
                  repository->path, entries[0]->d_name);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count <= 0;
}

static bool open_run_directory(struct repository *repository)
{
    struct stat status;
    char *path = memory_copy_string(repository->path);
    const bool exists =
        stat(path, &status) == 0 || (make_directories(path) && stat(path, &status) == 0);
    free(path);
    if (!exists)
        return false;

    repository->is_ours = status.st_uid == geteuid();
    path = repository->run_path = repository_file(repository, "run");
    if (!repository->is_ours || mkdir(path, 0700) == 0 || errno == EEXIST)
        repository->run_directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return repository->run_directory >= 0;
}

static bool open_locks(struct repository *repository)
{
    const int access = repository->is_ours ? O_RDWR | O_CREAT : O_RDONLY;
    repository->locks = openat(repository->run_directory, "locks", access | O_CLOEXEC, 0600);
    // A file system without locks must not look like one where they are always taken.
    struct flock probe = { .l_type = F_RDLCK };
    return repository->locks >= 0 && fcntl(repository->locks, F_OFD_GETLK, &probe) == 0;
}

static bool is_store_read_only(const struct repository *repository)
{
    char *store = repository_file(repository, "store");
    const bool is_read_only = access(store, R_OK | X_OK) == 0 && access(store, W_OK) != 0 &&
                              (errno == EROFS || repository->is_ours);
    free(store);
    return is_read_only;
}

// Named for the store as it is now, so that commands share it, and nothing in it outlives a change.
static bool open_run_directory_elsewhere(struct repository *repository)
{
    struct stat store = { 0 };
    struct stat run;
    char *path = repository_file(repository, "store");
    stat(path, &store);
    free(path);
    repository->is_read_only = repository->is_ours = true;
    repository->run_path =
        memory_printf("%s/blockfetch-%u-%jx-%jx-%jx", file_temporary_folder(), geteuid(),
                      (uintmax_t)store.st_dev, (uintmax_t)store.st_ino, (uintmax_t)store.st_ctime);
    mkdir(repository->run_path, 0700);
    repository->run_directory =
        open(repository->run_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (repository->run_directory < 0 || fstat(repository->run_directory, &run) != 0)
        return false;
    errno = EACCES;
    return run.st_uid == geteuid();
}

bool repository_open(struct repository *repository, const char *path, struct error *error)
{
    *repository =
        (struct repository){ .path = path, .run_directory = -1, .locks = -1, .is_ours = true };
    if (path == NULL)
        return FAIL(error, STATUS_USAGE,
                    "HOME is not set, or cannot be written: name a repository with --repo");
    if (!check_not_unrelated(repository, error))
        return false;
    bool is_open = open_run_directory(repository) && open_locks(repository);
    const int cause = errno;
    const bool is_served =
        is_open && !repository->is_ours && repository_owner(repository).instance != 0;
    if (!is_served && is_store_read_only(repository)) {
        repository_close(repository);
        is_open = open_run_directory_elsewhere(repository) && open_locks(repository);
    } else {
        errno = cause;
    }
    if (is_open)
        return true;
    if (repository->is_ours)
        error_set_errno(error, STATUS_STORAGE, "open the repository %s", path);
    else if (errno == ENOENT)
        error_set(error, STATUS_STORAGE, "%s belongs to another user, and no daemon has run on it",
                  path);
    else
        error_set_errno(error, STATUS_STORAGE,
                        "open another user's repository %s, open only to its daemon's "
                        "control-group",
                        path);
    repository_close(repository);
    return false;
}

void repository_close(struct repository *repository)
{
    if (repository->locks >= 0)
        close(repository->locks);
    if (repository->run_directory >= 0)
        close(repository->run_directory);
    repository->locks = repository->run_directory = -1;
    free(repository->run_path);
    repository->run_path = NULL;
}

struct store_paths repository_store_paths(const struct repository *repository)
{
    return (struct store_paths){ repository->path, repository->run_path, repository->is_read_only };
}

bool repository_check_present(const struct repository *repository, struct error *error)
{
    struct stat status;
    return fstat(repository->locks, &status) != 0 || status.st_nlink > 0 ||
           FAIL(error, STATUS_STORAGE, "the repository %s was removed while it was in use",
                repository->path);
}

char *repository_file(const struct repository *repository, const char *name)
{
    return memory_printf("%s/%s", repository->path, name);
}

struct control_address repository_control_address(const struct repository *repository)
{
    struct control_address address;
    snprintf(address.text, sizeof address.text, "ipc:///proc/self/fd/%d/" SOCKET_NAME,
             repository->run_directory);
    return address;
}

void repository_remove_socket(const struct repository *repository)
{
    unlinkat(repository->run_directory, SOCKET_NAME, 0);
}

bool repository_share(const struct repository *repository, const char *group, struct error *error)
{
    const int run = repository->run_directory;
    if (group != NULL && repository->is_read_only)
        return FAIL(error, STATUS_USAGE, "control-group: the repository %s is read-only",
                    repository->path);
    if (group == NULL)
        return fchmod(run, 0700) == 0 ||
               FAIL_ERRNO(error, STATUS_STORAGE, "protect %s/run", repository->path);

    const struct group *entry = getgrnam(group);
    uint64_t id = entry != NULL ? entry->gr_gid : 0;
    if (entry == NULL && (!text_to_count(group, &id, error) || id >= (gid_t)-1))
        return FAIL(error, STATUS_USAGE, "control-group: there is no group \"%s\"", group);
    static const struct {
        const char *name;
        mode_t mode;
    } shared[] = { { SOCKET_NAME, 0660 }, { "locks", 0640 }, { ".", 0750 }, { "..", 0710 } };
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if (fchownat(run, shared[i].name, (uid_t)-1, (gid_t)id, 0) != 0 ||
            fchmodat(run, shared[i].name, shared[i].mode, 0) != 0)
            return FAIL_ERRNO(error, STATUS_USAGE,
                              "control-group: give %s to group %s, which the daemon must be in",
                              repository->path, group);
    }
    return true;
}
