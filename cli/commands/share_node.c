#include "cli/commands/share_node.h"

#include "cli/client/temporary_repository.h"
#include "daemon/config/repository.h"
#include "exchange/p2p/identity/identity.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

// Where a daemon listens, and whom it fetches from, is not meant for a share.
static void drop_daemon_settings(struct config *config)
{
    if (config_origin(config, "listen") != ORIGIN_FLAG)
        string_list_fini(&config->listen);
    if (config_origin(config, "announce") != ORIGIN_FLAG)
        string_list_fini(&config->announce);
    string_list_fini(&config->peers);
    string_list_fini(&config->gateways);
    config->discover = true;
    config->mdns = TOGGLE_OFF;
}

// A share does not use the key, which its receiver need not have, but is as silent as with it.
static bool has_swarm_key(const char *repository)
{
    char *path = memory_printf("%s/swarm.key", repository);
    const bool exists = lstat(path, &(struct stat){ 0 }) == 0;
    free(path);
    return exists;
}

// A relay's operator allows peers by id, so shares through a named relay keep theirs. One that runs
// beside another makes do with a new id. Returns the lock, or -1.
static int take_lasting_identity(const char *repository_path, struct identity *identity)
{
    struct repository repository;
    struct error ignored;
    if (!repository_open(&repository, repository_path, &ignored))
        return -1;
    char *path = repository_file(&repository, "identity.share");
    int lock = identity_load(path, identity, &ignored) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0) {
        close(lock);
        lock = -1;
    }
    free(path);
    repository_close(&repository);
    return lock;
}

static bool give_identity(const char *temporary, const struct identity *identity,
                          struct error *error)
{
    char *path = memory_printf("%s/identity", temporary);
    const bool is_saved = identity_save(path, identity, error);
    free(path);
    return is_saved;
}

bool share_node_open(struct invocation *invocation, int *identity_lock, struct error *error)
{
    struct config *config = &invocation->config;
    struct identity identity;
    drop_daemon_settings(config);
    if (config->repo != NULL && has_swarm_key(config->repo))
        config->network = NETWORK_PRIVATE;
    *identity_lock = config->repo != NULL && config->relays.count > 0
                         ? take_lasting_identity(config->repo, &identity)
                         : -1;
    free(config->repo);
    config->repo = NULL;
    const bool is_made = temporary_repository_make(config, error) &&
                         (*identity_lock < 0 || give_identity(config->repo, &identity, error));
    identity_wipe(&identity);
    return is_made && invocation_client(invocation, error) != NULL &&
           client_do(invocation->client, "open_share", NULL, NULL, error);
}
