#include "cli/commands/command.h"
#include "cli/ui/output.h"
#include "daemon/config/keystore.h"
#include "daemon/config/repository.h"
#include "exchange/routing/names/ipns_record.h"
#include "runtime/base/file.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_KEY_FILE_BYTES = 16 * 1024, KEY_TYPE_TAG = 0x08, KEY_TYPE_ED25519 = 1 };

static bool explain_bad_key(struct view bytes, const char *path, struct error *error)
{
    if (text_starts_with(text_trim(bytes), "-----BEGIN"))
        return FAIL(error, STATUS_INVALID,
                    "%s is in PEM format; run `ipfs key export` without --format", path);
    if (bytes.length > 2 && bytes.data[0] == KEY_TYPE_TAG && bytes.data[1] != KEY_TYPE_ED25519)
        return FAIL(error, STATUS_INVALID,
                    "%s is not an Ed25519 key, the only kind that blockfetch signs with", path);
    return FAIL(error, STATUS_INVALID,
                "%s is not a key as `ipfs key export` writes it, or is damaged", path);
}

static bool read_key(const char *path, struct identity *key, struct error *error)
{
    const bool is_input = strcmp(path, "-") == 0;
    const int fd = is_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    uint8_t bytes[MAX_KEY_FILE_BYTES];
    size_t length = 0;
    const bool is_key =
        ((fd >= 0 && file_read(fd, bytes, sizeof bytes, &length)) ||
         FAIL_ERRNO(error, STATUS_USAGE, "read %s", path)) &&
        (identity_decode(view_of(bytes, length), key) ||
         explain_bad_key(view_of(bytes, length), is_input ? "the input" : path, error));
    sodium_memzero(bytes, sizeof bytes);
    if (fd >= 0 && !is_input)
        close(fd);
    return is_key;
}

static void print_key(const char *name, const struct identity *key)
{
    char *path = memory_printf("/ipns/%s", ipns_name_format(&key->id).text);
    output_result(json_pack("{ss ss}", "key", name, "name", path), "%s", path);
    free(path);
}

static bool run_import(struct invocation *invocation, struct error *error)
{
    const char *name = invocation->arguments.items[0], *repo = invocation->config.repo;
    struct identity key;
    struct repository repository;
    bool added = false;
    if (key_name_check(name, error) && read_key(invocation->arguments.items[1], &key, error) &&
        repository_open(&repository, repo, error)) {
        const int lock = keystore_lock(repo, error);
        added = lock >= 0 && keystore_add(repo, name, &key, error);
        if (lock >= 0)
            close(lock);
        repository_close(&repository);
    }
    if (added)
        print_key(name, &key);
    identity_wipe(&key);
    return added;
}

// Never over another file, which may be the only copy of another key.
static bool write_key_file(const char *path, const struct identity *key, struct view bytes,
                           struct error *error)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST) {
        struct identity present;
        const bool is_same =
            read_key(path, &present, error) && peer_id_equal(&present.id, &key->id);
        identity_wipe(&present);
        return is_same || FAIL(error, STATUS_FAILED,
                               "%s exists, and is not this key; give another path with -o", path);
    }
    const bool written =
        (fd >= 0 && file_write(fd, bytes) && fsync(fd) == 0 && file_sync_parent(path)) ||
        FAIL_ERRNO(error, STATUS_STORAGE, "write %s", path);
    if (fd >= 0)
        close(fd);
    if (fd >= 0 && !written)
        unlink(path);
    return written;
}

static bool write_to_output(struct view bytes, struct error *error)
{
    if (isatty(STDOUT_FILENO))
        return FAIL(error, STATUS_USAGE,
                    "a key is binary and secret, so it is not written to a terminal");
    return file_write(STDOUT_FILENO, bytes) || FAIL_ERRNO(error, STATUS_FAILED, "write the key");
}

static bool run_export(struct invocation *invocation, struct error *error)
{
    const char *name =
        invocation->arguments.count > 0 ? invocation->arguments.items[0] : DEFAULT_KEY_NAME;
    struct identity key;
    if (!keystore_load(invocation->config.repo, name, &key, error))
        return false;
    uint8_t bytes[IDENTITY_FILE_BYTES];
    identity_encode(&key, bytes);
    const char *given = option_value(invocation, "output");
    char *path = given != NULL ? memory_copy_string(given) : memory_printf("%s.key", name);
    const bool is_output = strcmp(path, "-") == 0;
    const bool written = is_output
                             ? write_to_output(view_of(bytes, sizeof bytes), error)
                             : write_key_file(path, &key, view_of(bytes, sizeof bytes), error);
    if (written && !is_output)
        output_result(json_set_name(json_pack("{ss}", "key", name), "path", view_of_string(path)),
                      "%s", path);
    sodium_memzero(bytes, sizeof bytes);
    identity_wipe(&key);
    free(path);
    return written;
}

const struct command command_key_import = {
    .name = "key import",
    .arguments = "NAME FILE|-",
    .summary = "Add a name's key from Kubo's format",
    .details = "Takes Ed25519 keys, Kubo's default, and prints the key's /ipns/ name.",
    .examples = "ipfs key export site && blockfetch key import site site.key",
    .min_arguments = 2,
    .max_arguments = 2,
    .run = run_import,
};

static const struct command_option export_options[] = {
    { "output", 'o', "FILE", "Write here, or with - to standard output (NAME.key)" },
    { 0 },
};

const struct command command_key_export = {
    .name = "key export",
    .arguments = "[NAME]",
    .summary = "Write a name's key in Kubo's format",
    .details = "The file is not encrypted. Whoever reads it can publish under the name.",
    .examples = "blockfetch key export site && ipfs key import site site.key",
    .options = export_options,
    .max_arguments = 1,
    .run = run_export,
};
