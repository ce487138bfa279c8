// `get` from start to end: compares what is there, writes the rest, and tidies up after a failure.
// Nothing depends on tidying up, since a signal ends the command at any point: all that a later run
// needs is on the disk, and it trusts none of that without hashing it.
#pragma once

#include "cli/files/filter.h"
#include "cli/files/resolved_ref.h"

struct download_job {
    const char *path;
    struct cid_text cid;
    struct filter filter;
    bool update, delete, keep_going;
    uint64_t max_size;

    uint64_t written_files, written_bytes, deleted_entries;
};

MUST_CHECK bool download_run(struct download_job *download, struct resolved_ref *content,
                             struct error *error);
