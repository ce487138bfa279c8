#include "daemon/config/keystore.h"

#include "runtime/base/file.h"
#include "runtime/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".key"

enum { KEY_NAME_MAX_BYTES = 128 };

bool key_name_check(const char *name, struct error *error)
{
    const size_t length = strlen(name);
    const size_t plain =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return (length > 0 && length <= KEY_NAME_MAX_BYTES && plain == length && name[0] != '.') ||
           FAIL(error, STATUS_USAGE,
                "a key's name is up to %d letters, digits, dots, dashes and underscores, "
                "and starts with no dot; not \"%s\"",
                KEY_NAME_MAX_BYTES, name);
}

static char *key_path(const char *repo, const char *name)
{
    return memory_printf("%s/keys/%s" SUFFIX, repo, name);
}

bool keystore_load(const char *repo, const char *name, struct identity *key, struct error *error)
{
    if (!key_name_check(name, error))
        return false;
    char *path = key_path(repo, name);
    struct buffer contents = { 0 };
    bool loaded = false;
    if (file_load(path, IDENTITY_FILE_BYTES, &contents))
        loaded = identity_decode(buffer_view(&contents), key) ||
                 FAIL(error, STATUS_STORAGE, "the key file %s is damaged; restore it from a backup",
                      path);
    else if (errno == ENOENT)
        error_set(error, STATUS_NOT_FOUND,
                  "there is no key \"%s\"; `blockfetch name ls` lists them", name);
    else
        error_set_errno(error, STATUS_STORAGE, "read the key file %s", path);
    if (contents.length > 0)
        sodium_memzero(contents.data, contents.length);
    buffer_fini(&contents);
    free(path);
    return loaded;
}

bool keystore_list(const char *repo, struct string_list *names, struct error *error)
{
    char *path = memory_printf("%s/keys", repo);
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, alphasort);
    const bool listed =
        count >= 0 || errno == ENOENT || FAIL_ERRNO(error, STATUS_STORAGE, "list %s", path);
    for (int i = 0; i < count; i++) {
        const char *file = entries[i]->d_name, *suffix = strrchr(file, '.');
        if (file[0] != '.' && suffix != NULL && strcmp(suffix, SUFFIX) == 0)
            string_list_add(names, view_of(file, (size_t)(suffix - file)));
        free(entries[i]);
    }
    free((void *)entries);
    free(path);
    return listed;
}

int keystore_lock(const char *repo, struct error *error)
{
    char *path = memory_printf("%s/keys", repo);
    const bool exists = mkdir(path, 0700) == 0 ? file_sync_parent(path) : errno == EEXIST;
    int lock = exists ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) != 0) {
        error_set_errno(error, STATUS_STORAGE, "lock %s", path);
        if (lock >= 0)
            close(lock);
        lock = -1;
    }
    free(path);
    return lock;
}

bool keystore_add(const char *repo, const char *name, const struct identity *key,
                  struct error *error)
{
    struct identity present;
    if (keystore_load(repo, name, &present, error)) {
        const bool is_same = peer_id_equal(&present.id, &key->id);
        identity_wipe(&present);
        return is_same ||
               FAIL(error, STATUS_USAGE, "another key is named \"%s\"; choose another name", name);
    }
    if (error->status != STATUS_NOT_FOUND)
        return false;
    char *path = key_path(repo, name);
    const bool saved = identity_save(path, key, error);
    free(path);
    return saved;
}
