// Imports a directory, on the pool if it is large, and keeps its blocks until they are taken.
#pragma once

#include "blockstore/unixfs/directory_import.h"
#include "runtime/async/owned_job.h"

struct directory_job {
    struct importer importer;
    struct directory_builder builder;
    struct unixfs_metadata metadata;
    struct block_sink sink;
    struct owned_job job;
    struct list running;

    // Once it has ended.
    bool is_imported;
    struct error error;
    struct imported root;
    struct buffer blocks; // each a binary CID and prefixed data
    struct view untaken;
};

// Takes the builder's entries. The task is woken at the end, unless that is at once.
struct directory_job *directory_job_start(const struct import_profile *profile,
                                          struct directory_builder *builder,
                                          struct unixfs_metadata metadata, struct task *task);
bool directory_job_has_ended(const struct directory_job *job);
// False after the last.
bool directory_job_take_block(struct directory_job *job, struct cid *cid, struct view *data);
// Ended or not. Accepts NULL.
void directory_job_drop(struct directory_job *job);
