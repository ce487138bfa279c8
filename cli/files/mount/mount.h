// A DAG as a read-only file system, whose blocks are fetched as they are read.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "cli/client/client.h"

struct mount_options {
    const char *directory;
    const struct entry *root;
    const char *file_name; // if the root is no directory, its name in the mount
};

// What can be told before anything is fetched.
MUST_CHECK bool mount_check(const char *directory, struct error *error);

struct mount_session;

// `source` is the client's, and the mount's alone from now on.
MUST_CHECK struct mount_session *mount_open(struct client *client, struct block_source *source,
                                            const struct mount_options *options,
                                            struct error *error);
// Serves until it is unmounted or signalled. Fails if the node dies or stops answering.
MUST_CHECK bool mount_run(struct mount_session *session, struct error *error);
// Fails the requests that wait, and unmounts. Takes NULL.
void mount_close(struct mount_session *session);
