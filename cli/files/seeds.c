#include "cli/files/seeds.h"

#include "runtime/base/json_fields.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool seeds_check(const struct string_list *paths, struct error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        struct stat status;
        if (stat(path, &status) != 0 || access(path, R_OK) != 0)
            return FAIL_ERRNO(error, STATUS_USAGE, "--seed %s", path);
        if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
            return FAIL(error, STATUS_USAGE, "--seed %s is neither a file nor a directory", path);
    }
    return true;
}

// Returns whether it is a file that fits in a block.
static bool add_file(json_t *files, const char *path)
{
    char *absolute = realpath(path, NULL);
    struct stat status = { 0 };
    if (absolute != NULL && stat(absolute, &status) == 0)
        json_array_append_new(files, json_pack("{so sI sI}", "path",
                                               text_to_base64(view_of_string(absolute)), "device",
                                               (json_int_t)status.st_dev, "inode",
                                               (json_int_t)status.st_ino));
    free(absolute);
    return S_ISREG(status.st_mode) && status.st_size <= BLOCK_MAX_BYTES;
}

bool seeds_offer(struct client *client, const char *output, const struct string_list *paths,
                 bool is_related, struct error *error)
{
    if (output == NULL && paths->count == 0)
        return true;
    json_t *files = json_array();
    bool is_small = output == NULL || add_file(files, output);
    for (size_t i = 0; i < paths->count; i++)
        is_small &= add_file(files, paths->items[i]);
    json_t *arguments = json_pack("{so sI sb sb}", "files", files, "user", (json_int_t)geteuid(),
                                  "related", is_related, "small", is_small);
    if (client_do(client_for_network(client), "seed", arguments, NULL, error))
        return true;
    if (error->status == STATUS_USAGE && paths->count > 0)
        client_observer(client)->note(NULL, "--seed is not used: %s", error->message);
    return error->status == STATUS_USAGE;
}

bool seeds_end(struct client *client, uint64_t *wire_bytes, uint64_t *reused_bytes,
               struct error *error)
{
    json_t *totals = client_call(client_for_network(client), "end_fetch", NULL, NULL, error);
    const bool is_known = totals != NULL;
    *wire_bytes = field_number(totals, "wire_bytes");
    *reused_bytes = field_number(totals, "reused_bytes");
    json_decref(totals);
    return is_known;
}
