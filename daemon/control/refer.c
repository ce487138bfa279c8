#include "daemon/control/refer.h"

#include "blockstore/store/reflink.h"
#include "daemon/control/session.h"
#include "daemon/core/seen_file.h"
#include "runtime/async/owned_job.h"
#include "runtime/base/json_fields.h"

#include <stdlib.h>
#include <sys/param.h>

struct checked_leaf {
    struct leaf_record record;
    char *path; // of its file, if the record names one
    bool is_refused;
};

// The pool's until it has been checked.
struct leaf_list {
    struct owned_job job;
    struct blob *bytes;
    struct checked_leaf *leaves;
    size_t count;
    struct error refusal; // the first
};

struct referral {
    struct list running;
    struct leaf_list *checked;
    size_t stored_count;
    const char *path;
    bool is_output, has_audience;
    struct cid root;
    enum audience audience;
};

static void free_list(struct leaf_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->leaves[i].path);
    free(list->leaves);
    blob_release(list->bytes);
    free(list);
}

static void check_files(struct pool_job *job)
{
    struct leaf_list *list = CONTAINER_OF(job, struct leaf_list, job.pool);
    struct error error;
    bool is_seen = false;
    for (struct checked_leaf *leaf = list->leaves; leaf < list->leaves + list->count; leaf++) {
        const struct leaf_record *record = &leaf->record;
        if (leaf->path != NULL)
            is_seen = seen_file_check(
                &(struct seen_file){ leaf->path, record->device, record->inode }, &error);
        leaf->is_refused =
            record->length > 0 ? !is_seen : !block_verify(&record->cid, record->head, &error);
        if (leaf->is_refused && !record->is_hint && list->refusal.status == STATUS_OK)
            list->refusal = error;
    }
}

static void on_checked(struct pool_job *job)
{
    struct leaf_list *list = CONTAINER_OF(job, struct leaf_list, job.pool);
    struct call *call = owned_job_end(&list->job);
    if (call == NULL) {
        free_list(list);
        return;
    }
    ((struct referral *)call->state)->checked = list;
    task_wake(&call->task);
}

static bool take_leaves(struct leaf_list *list, struct view records, struct error *error)
{
    for (bool has_file = false; records.length > 0;) {
        struct leaf_record record;
        if (!wire_take_leaf(&records, &record, error))
            return false;
        has_file |= record.path.length > 0;
        if (list->count == CONTROL_BATCH_RECORDS || (record.length > 0 && !has_file))
            return FAIL(error, STATUS_FAILED, "the command's list of leaves is malformed");
        list->leaves = memory_grow(list->leaves, list->count, sizeof *list->leaves);
        list->leaves[list->count++] = (struct checked_leaf){
            .record = record, .path = record.path.length > 0 ? view_copy_string(record.path) : NULL
        };
    }
    return true;
}

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    struct referral *referral = call->state;
    const struct message *request = CONTAINER_OF(call, struct control_session, call)->request;
    const struct view root = view_of_string(field_text(arguments, "output_of"));
    referral->is_output = root.length > 0;
    referral->audience = call_audience(call);
    if (!seen_file_check_user(call->core, field_number(arguments, "user"), error) ||
        (referral->is_output && !cid_parse(root, &referral->root, error)))
        return false;
    struct leaf_list *list = NEW(struct leaf_list);
    list->job = (struct owned_job){ .pool = { check_files, on_checked },
                                    .owner = call,
                                    .runs_on = POOL_USER_FILES };
    list->bytes = blob_retain(request->bytes);
    if (call->operation == &operation_see_file) {
        list->leaves = NEW(struct checked_leaf);
        list->leaves[list->count++] = (struct checked_leaf){
            .record = { .device =
                            (uint64_t)json_integer_value(json_object_get(arguments, "device")),
                        .inode = (uint64_t)json_integer_value(json_object_get(arguments, "inode")),
                        .length = 1 },
            .path = view_copy_string(request->records),
        };
    } else if (!take_leaves(list, request->records, error)) {
        free_list(list);
        return false;
    }
    owned_job_start(&list->job, call->core->runtime, &referral->running);
    return true;
}

static void fini(struct call *call)
{
    struct referral *referral = call->state;
    owned_jobs_abandon(&referral->running);
    if (referral->checked != NULL)
        free_list(referral->checked);
}

// Lowers `audience` to that of the block, if it is stored.
static enum store_result narrow_to_stored(struct call *call, const struct cid *cid,
                                          enum audience *audience)
{
    struct store_entry entry;
    for (enum audience asker = AUDIENCE_OWNER; asker <= *audience; asker++) {
        const enum store_result result =
            store_stat(call->core->store, &call->task, cid, asker, &entry);
        if (result == STORE_MISSING && asker > AUDIENCE_OWNER)
            *audience = asker - 1;
        else if (result != STORE_DONE)
            return result;
    }
    return STORE_DONE;
}

// An output is for whom its fetch was, but that files match a CID never makes them more open than
// that root. False if the store says to come back later.
static bool narrow_audience(struct call *call, struct referral *referral)
{
    if (call->scope.exclusive || call->scope.offline || call->fetcher == NULL)
        referral->audience = MIN(referral->audience, AUDIENCE_PRIVATE);
    else
        referral->audience = MIN(referral->audience, fetcher_least_audience(call->fetcher));
    const enum store_result result = narrow_to_stored(call, &referral->root, &referral->audience);
    // A root that is file data was not stored when it arrived.
    if (result == STORE_MISSING && !field_is_true(call->arguments, "root_arrived"))
        referral->audience = MIN(referral->audience, AUDIENCE_PRIVATE);
    return result != STORE_LATER;
}

static enum store_result store_leaf(struct call *call, const struct leaf_record *record,
                                    struct error *error)
{
    const struct referral *referral = call->state;
    struct store_claim *claim = referral->is_output ? NULL : call_claim(call);
    // A public root may link to a private block, which was then read from the store.
    enum audience audience = referral->audience;
    if (referral->is_output && narrow_to_stored(call, &record->cid, &audience) == STORE_LATER)
        return STORE_LATER;
    const enum audience own = referral->is_output ? audience : call->writer.audience;
    struct block *copy = record->length == 0 ? block_new(&record->cid, record->head, NULL) : NULL;
    const struct leaf_in_file range = { referral->path, record->offset, record->length,
                                        record->head, record->tail };
    struct store *store = call->core->store;
    if (record->is_hint) {
        store_expect_from_file(store, &record->cid, &range);
        return STORE_DONE;
    }
    const enum store_result result =
        copy != NULL
            ? store_put(store, &call->task, copy, claim, own, error)
            : store_put_reference(store, &call->task, &record->cid, &range, claim, own, error);
    block_release(copy);
    if (result == STORE_DONE)
        exchange_reference_added(call->core->exchange, &record->cid, audience);
    if (result == STORE_DONE && claim != NULL)
        dag_completeness_add_leaf(&call->writer.stored, &record->cid);
    return result;
}

static void step(struct call *call)
{
    struct referral *referral = call->state;
    const struct leaf_list *list = referral->checked;
    if (list == NULL) {
        call_await_store(call);
        return;
    }
    if (!referral->is_output && list->refusal.status != STATUS_OK) {
        call_fail(call, &list->refusal);
        return;
    }
    if (!referral->has_audience)
        referral->has_audience = !referral->is_output || narrow_audience(call, referral);
    const bool stores = call->operation == &operation_refer;
    enum store_result result = referral->has_audience ? STORE_DONE : STORE_LATER;
    struct error error;
    while (stores && result == STORE_DONE && referral->stored_count < list->count) {
        const struct checked_leaf *leaf = &list->leaves[referral->stored_count];
        if (leaf->path != NULL)
            referral->path = leaf->path;
        if (!leaf->is_refused)
            result = store_leaf(call, &leaf->record, &error);
        referral->stored_count += result == STORE_DONE;
    }
    if (result == STORE_DONE)
        call_finish(call, NULL);
    else if (result == STORE_FAILED)
        call_fail(call, &error);
    else
        call_await_store(call);
}

const struct operation operation_refer = { "refer", sizeof(struct referral), start, step, fini };
const struct operation operation_see_file = { "see_file", sizeof(struct referral), start, step,
                                              fini };
