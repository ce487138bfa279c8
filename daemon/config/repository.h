// A repository's directory, and the locks that say who is using it. They are byte ranges of one
// file, locked by open file description: the kernel drops them with the process, and looking at
// one disturbs nobody.
#pragma once

#include "blockstore/store.h"

struct repository {
    const char *path; // borrowed
    char *run_path;
    int run_directory;
    int locks;
    bool is_read_only; // its run directory is then in $TMPDIR
    bool is_ours;      // otherwise it can be used only through its daemon
};

// Makes it, mode 0700, on first use, but not among unrelated files.
MUST_CHECK bool repository_open(struct repository *repository, const char *path,
                                struct error *error);
// Also drops its locks.
void repository_close(struct repository *repository);
// Writes to files that were removed while open still succeed, so ask before reporting one durable.
MUST_CHECK bool repository_check_present(const struct repository *repository, struct error *error);
struct store_paths repository_store_paths(const struct repository *repository);
// A file in it, for the caller to free.
char *repository_file(const struct repository *repository, const char *name);

struct control_address {
    char text[64];
};

// For nanomsg, and short whatever the repository's path.
struct control_address repository_control_address(const struct repository *repository);
// For the owner: removes the socket, which a killed owner leaves behind.
void repository_remove_socket(const struct repository *repository);
// For the owner: opens the socket and locks to a group, or with NULL closes them again.
MUST_CHECK bool repository_share(const struct repository *repository, const char *group,
                                 struct error *error);

// These take a lock if it is free. A daemon first reserves, which keeps out a second daemon and any
// new helper, and then owns.
bool repository_try_reserve(const struct repository *repository);
bool repository_is_reserved(const struct repository *repository);
bool repository_try_own(const struct repository *repository);
// For the owner: locks the directory itself, so that removing the lock file cannot let a second
// process into the store. Returns the descriptor that holds it, or -1.
MUST_CHECK int repository_guard(const struct repository *repository, struct error *error);

// The node that is ready for clients. Another start has another instance; 0 means none.
struct repository_owner {
    uint64_t instance;
    bool is_daemon;
};

void repository_declare_ready(const struct repository *repository, bool is_daemon);
// For a daemon that is stopping: new commands then wait for it to go, and start a helper.
void repository_withdraw_daemon(const struct repository *repository);
struct repository_owner repository_owner(const struct repository *repository);

// Numbers that the owner shows to commands while it lives. An empty slot reads as the largest.
#define REPOSITORY_MAX_PUBLISHED ((uint64_t)1 << 51)
void repository_publish(const struct repository *repository, unsigned slot, uint64_t value);
uint64_t repository_published(const struct repository *repository, unsigned slot);

// A client holds its id while it lives. Joining gives 0 while a helper is leaving.
uint64_t repository_try_join(const struct repository *repository);
void repository_leave(const struct repository *repository, uint64_t client);
bool repository_has_client(const struct repository *repository, uint64_t client);
// For a helper: succeeds if there is no client, and then lets none join.
bool repository_try_bar_clients(const struct repository *repository);
