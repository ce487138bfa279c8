#include "daemon/config/published_name.h"

#include "daemon/config/keystore.h"
#include "exchange/routing/names/name_value.h"
#include "runtime/base/file.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 4 * MIB,             // the scope may name thousands of peers
    LONGEST_RENEWAL_MS = 4 * 3600 * 1000, // as in Kubo; DHT peers come and go
};

static char *state_path(const char *repo, const struct peer_id *id)
{
    return memory_printf("%s/keys/%s.json", repo, ipns_name_format(id).text);
}

static bool read_record(struct published_name *name, struct error *error)
{
    return ipns_record_verify(buffer_view(&name->bytes), &name->id, (struct timespec){ 0 },
                              &name->record, error);
}

bool published_name_decode(struct view text, struct published_name *name)
{
    struct error ignored;
    json_t *json = json_loadb((const char *)text.data, text.length, 0, NULL);
    name->lifetime_ms = field_number(json, "lifetime_ms");
    name->scope = json_incref(json_object_get(json, "scope"));
    const bool is_valid = text_from_base64(field_text(json, "record"), &name->bytes) &&
                          read_record(name, &ignored) && name->lifetime_ms > 0 &&
                          name->scope != NULL;
    json_decref(json);
    if (!is_valid)
        name->bytes.length = 0;
    return is_valid;
}

// A damaged file fails with STATUS_INVALID.
static bool load_state(const char *repo, struct published_name *name, struct error *error)
{
    char *path = state_path(repo, &name->id);
    struct buffer text = { 0 };
    const bool loaded =
        file_load(path, MAX_FILE_BYTES, &text)
            ? published_name_decode(buffer_view(&text), name) ||
                  FAIL(error, STATUS_INVALID, "%s is damaged; publish again to replace it", path)
            : errno == ENOENT || FAIL_ERRNO(error, STATUS_STORAGE, "read %s", path);
    buffer_fini(&text);
    free(path);
    return loaded;
}

static bool save_state(const char *repo, const struct published_name *name, struct error *error)
{
    json_t *json = json_pack("{so sI sO}", "record", text_to_base64(buffer_view(&name->bytes)),
                             "lifetime_ms", (json_int_t)name->lifetime_ms, "scope", name->scope);
    char *text = memory_require(json_dumps(json, JSON_COMPACT)),
         *path = state_path(repo, &name->id);
    const bool saved = file_replace(path, view_of_string(text)) ||
                       FAIL_ERRNO(error, STATUS_STORAGE, "write %s", path);
    free(path);
    free(text);
    json_decref(json);
    return saved;
}

bool published_name_load(const char *repo, const char *key, struct published_name *name,
                         struct error *error)
{
    *name = (struct published_name){ 0 };
    struct identity identity;
    if (!keystore_load(repo, key, &identity, error))
        return false;
    name->id = identity.id;
    identity_wipe(&identity);
    return load_state(repo, name, error);
}

void published_name_fini(struct published_name *name)
{
    buffer_fini(&name->bytes);
    json_decref(name->scope);
    *name = (struct published_name){ 0 };
}

uint64_t published_name_renewal_ms(const struct published_name *name)
{
    return MIN(name->lifetime_ms / 3, (uint64_t)LONGEST_RENEWAL_MS);
}

static bool load_or_make_key(const char *repo, const char *key, bool may_make,
                             struct identity *identity, struct published_name *name,
                             struct error *error)
{
    if (keystore_load(repo, key, identity, error))
        return true;
    if (!may_make || error->status != STATUS_NOT_FOUND)
        return false;
    identity_generate(identity);
    name->key_is_new = true;
    return keystore_add(repo, key, identity, error);
}

// A restored backup has forgotten later numbers, and the network may have too, while a follower
// remembers them. The clock has not.
static bool choose_sequence(uint64_t last, struct timespec now, uint64_t *next, struct error *error)
{
    *next = MAX(last + 1, calendar_ms(now));
    return last < INT64_MAX ||
           FAIL(error, STATUS_INVALID,
                "the name's sequence numbers are used up; publish under another key");
}

static bool check_leads_elsewhere(const char *value, const struct peer_id *own, struct error *error)
{
    struct peer_id key;
    struct error ignored;
    return !name_path_is_mutable(value) || !name_parse(name_in_path(value), &key, &ignored) ||
           !peer_id_equal(&key, own) ||
           FAIL(error, STATUS_USAGE,
                "the name would lead to itself; to publish what it leads to now, give that CID");
}

static bool sign_next(const struct identity *identity, const struct name_update *update,
                      struct published_name *name, struct error *error)
{
    const struct timespec now = calendar_now();
    struct ipns_record next = name->record, found;
    struct error ignored;
    // Else a restored backup, or a second holder of the key, would keep an old version alive.
    if (ipns_record_verify(buffer_view(&update->found), &name->id, now, &found, &ignored) &&
        (name->bytes.length == 0 || ipns_record_is_newer(&found, &next)))
        next = found;
    if (update->value != NULL) {
        if (!check_leads_elsewhere(update->value, &name->id, error) ||
            !choose_sequence(next.sequence, now, &next.sequence, error))
            return false;
        next.value = view_of_string(update->value);
        next.ttl_ms = update->ttl_ms;
        next.expiry = (struct timespec){ 0 };
        name->lifetime_ms = update->lifetime_ms;
        json_decref(name->scope);
        name->scope = json_deep_copy(update->scope);
    } else if (name->bytes.length == 0) {
        return FAIL(error, STATUS_NOT_FOUND, "nothing was published under it");
    }
    const time_t expiry_s = now.tv_sec + (time_t)(name->lifetime_ms / 1000);
    if (expiry_s > next.expiry.tv_sec)
        next.expiry = (struct timespec){ expiry_s, now.tv_nsec };
    struct buffer bytes = { 0 };
    ipns_record_sign(identity, &next, &bytes);
    buffer_fini(&name->bytes);
    name->bytes = bytes;
    return read_record(name, error);
}

bool published_name_update(const char *repo, const char *key, const struct name_update *update,
                           struct published_name *name, struct error *error)
{
    *name = (struct published_name){ 0 };
    const int lock = keystore_lock(repo, error);
    if (lock < 0)
        return false;
    const bool is_new_version = update->value != NULL;
    struct identity identity = { 0 };
    bool updated = load_or_make_key(repo, key, is_new_version, &identity, name, error);
    name->id = identity.id;
    updated =
        updated &&
        (load_state(repo, name, error) || (is_new_version && error->status == STATUS_INVALID)) &&
        sign_next(&identity, update, name, error) && save_state(repo, name, error);
    identity_wipe(&identity);
    close(lock);
    return updated;
}
