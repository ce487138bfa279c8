#include "cli/client/inheritance.h"

#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NETWORK_SLOT, FIRST_LIMIT_SLOT };
enum { AMPLE_DESCRIPTORS = 1024 };

static const int resources[] = { RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU, RLIMIT_NOFILE };

static uint64_t limit_of(int resource)
{
    struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
    getrlimit(resource, &limit);
    // A node raises its own limit on descriptors as far as it may.
    return resource == RLIMIT_NOFILE ? MIN(limit.rlim_max, AMPLE_DESCRIPTORS)
                                     : MIN(limit.rlim_cur, REPOSITORY_MAX_PUBLISHED);
}

static void describe_file(struct buffer *out, const char *path)
{
    struct stat status = { 0 };
    if (path != NULL && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
        buffer_append(out, view_of(&status.st_mtim, sizeof status.st_mtim));
    buffer_append_varint(out, path != NULL);
    buffer_append_varint(out, status.st_dev);
    buffer_append_varint(out, status.st_ino);
}

static void describe_settings(struct buffer *out, const struct config *config)
{
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        if (setting->scope != SCOPE_NODE || setting->offset == offsetof(struct config, cache_bytes))
            continue;
        buffer_append_json(out, config_value(config, setting));
        buffer_append_byte(out, '\n');
    }
    buffer_append_varint(out, config->network); // decides about mDNS
    if (config->download_rate > 0)              // each command has the whole of its rate
        buffer_append_varint(out, (uint64_t)getpid());
}

// Proxies are not here, because they travel with each request.
static uint64_t network_digest(const struct config *config)
{
    static const char *const path_variables[] = { "SSL_CERT_FILE", "SSL_CERT_DIR", "OPENSSL_CONF",
                                                  "HOSTALIASES" };
    static const char *const text_variables[] = { "SSL_CERT_DIR", "SSLKEYLOGFILE", "RES_OPTIONS",
                                                  "LOCALDOMAIN" };
    struct buffer description = { 0 };
    describe_settings(&description, config);
    describe_file(&description, "/proc/self/ns/net");
    describe_file(&description,
                  "/proc/self/ns/mnt"); // for resolv.conf and the system's certificates
    char *swarm_key = memory_printf("%s/swarm.key", config->repo);
    describe_file(&description, swarm_key);
    free(swarm_key);
    for (size_t i = 0; i < COUNT_OF(path_variables); i++)
        describe_file(&description, getenv(path_variables[i]));
    for (size_t i = 0; i < COUNT_OF(text_variables); i++) {
        const char *value = getenv(text_variables[i]);
        buffer_append_prefixed(&description, view_of_string(value != NULL ? value : ""));
    }
    uint8_t hash[crypto_generichash_BYTES_MIN];
    crypto_generichash(hash, sizeof hash, description.data, description.length, NULL, 0);
    buffer_fini(&description);
    uint64_t digest = 0;
    memcpy(&digest, hash, sizeof digest);
    return digest % REPOSITORY_MAX_PUBLISHED;
}

void inheritance_publish(const struct repository *owned, const struct config *config)
{
    repository_publish(owned, NETWORK_SLOT, network_digest(config));
    for (unsigned i = 0; i < COUNT_OF(resources); i++)
        repository_publish(owned, FIRST_LIMIT_SLOT + i, limit_of(resources[i]));
}

bool inheritance_has_our_network(const struct repository *repository, const struct config *config)
{
    return repository_published(repository, NETWORK_SLOT) == network_digest(config);
}

bool inheritance_has_tighter_limits(const struct repository *repository)
{
    for (unsigned i = 0; i < COUNT_OF(resources); i++) {
        if (repository_published(repository, FIRST_LIMIT_SLOT + i) < limit_of(resources[i]))
            return true;
    }
    return false;
}
