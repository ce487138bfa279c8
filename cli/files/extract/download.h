// `get` from start to end: compares what is there, builds the rest in a stage, and puts that into
// effect. Nothing depends on tidying up after a failure, since a signal ends the command at any
// point: all that a later run needs is on the disk, and it trusts none of that without hashing it.
#pragma once

#include "blockstore/ipld/fingerprint_set.h"
#include "cli/files/filter.h"
#include "cli/files/resolved_ref.h"

enum update_method { UPDATE_STAGED, UPDATE_ATOMIC, UPDATE_FILE_BY_FILE };

struct download_job {
    const char *path;
    struct filter filter;
    const struct string_list *seeds;
    bool update, delete, deletes_hidden, keep_going, is_dry_run;
    const struct fingerprint_set *own_paths; // these two as in plan_rules
    bool replaces_any;
    enum update_method method;
    uint64_t max_size;
    // Told where what arrives is kept until the end, before any does. May be NULL.
    void (*will_keep_in)(const char *path);

    uint64_t written_files, written_bytes, replaced_files, deleted_entries;
    uint64_t total_bytes, reused_bytes; // of all that is selected; of that, what was on the disk
    uint64_t wire_bytes;
};

MUST_CHECK bool download_run(struct download_job *download, struct resolved_ref *content,
                             struct error *error);
