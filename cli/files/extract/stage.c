#include "cli/files/extract/stage.h"

#include "cli/files/extract/durability.h"
#include "cli/files/extract/output_file.h"
#include "cli/files/extract/removal.h"
#include "daemon/config/repository_layout.h"

#include <errno.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

// A walk over two trees at once, which moves or links from one to the other.
struct transfer {
    struct plan *plan;
    struct buffer path; // of the entry in hand, and so of the one that failed
    bool deletes;       // merging: the extras
    size_t directories; // merging: how many have been changed
    bool is_swapped;    // swapping: only what has appeared since is linked
};

// An owner or an attribute that this user may not set is left as it comes.
static void copy_owner_and_attributes(struct safe_path *directory, struct safe_path *model,
                                      const struct stat *status)
{
    const int to = safe_path_fd(directory);
    const int from = safe_path_fd(model);
    const bool is_grouped = fchown(to, (uid_t)-1, status->st_gid) == 0;
    (void)is_grouped;
    (void)fremovexattr(to, "system.posix_acl_access");
    (void)fremovexattr(to, "system.posix_acl_default");
    struct buffer names = { 0 };
    const ssize_t length =
        flistxattr(from, (char *)buffer_reserve(&names, XATTR_LIST_MAX), XATTR_LIST_MAX);
    names.length = length > 0 ? (size_t)length : 0;
    void *value = memory_allocate(XATTR_SIZE_MAX);
    NAMES_EACH (name, &names) {
        const ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
        if (size >= 0)
            (void)fsetxattr(to, name, value, (size_t)size, 0);
    }
    free(value);
    buffer_fini(&names);
}

bool stage_imitate(struct safe_path *directory, struct safe_path *model, struct error *error)
{
    struct stat status;
    if (safe_path_fd(model) < 0 || fstat(safe_path_fd(model), &status) != 0)
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot examine it");
    copy_owner_and_attributes(directory, model, &status);
    // FAT and the like refuse every mode, and have none to keep.
    (void)fchmod(safe_path_fd(directory), status.st_mode | S_IRWXU);
    return true;
}

static sigset_t hold_signals(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

bool stage_publish(struct safe_path *stage, struct safe_path *output, mode_t existing,
                   struct error *error)
{
    if (!sync_tree(stage, error))
        return false;
    const sigset_t signals = hold_signals();
    const bool is_named = output_publish(stage, output->parent, output->name, existing, error);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    return is_named && sync_name(output->parent, output->name, error);
}

typedef bool transfer_step(struct transfer *transfer, struct safe_path *from, struct safe_path *to,
                           const struct stat *source, mode_t existing, struct error *error);

// Calls `step` with each name of `from`, as a directory that is not yet open, in both trees.
static bool transfer_each(struct transfer *transfer, struct safe_path *from, struct safe_path *to,
                          transfer_step *step, struct error *error)
{
    struct buffer names = { 0 };
    bool done = safe_path_list(from, &names) || FAIL_ERRNO(error, STATUS_STORAGE, "cannot list it");
    const size_t length = transfer->path.length;
    NAMES_EACH (name, &names) {
        if (!done)
            break;
        buffer_printf(&transfer->path, "/%s", name);
        struct safe_path *inner_from = safe_path_new(from, name, OPEN_DIRECTORY);
        struct safe_path *inner_to = safe_path_new(to, name, OPEN_DIRECTORY);
        struct stat source;
        struct stat existing;
        done = safe_path_stat(from, name, &source, error) &&
               safe_path_stat(to, name, &existing, error) &&
               (source.st_mode == 0 ||
                step(transfer, inner_from, inner_to, &source, existing.st_mode, error));
        safe_path_free(inner_from);
        safe_path_free(inner_to);
        if (done)
            transfer->path.length = length;
    }
    buffer_fini(&names);
    return done;
}

// A directory that the user named, such as `.`, takes the DAG's mode and mtime only with --update.
static bool apply_metadata(struct transfer *transfer, struct safe_path *directory,
                           struct error *error)
{
    const struct plan *plan = transfer->plan;
    const struct unixfs_metadata *metadata = plan_metadata(plan, buffer_view(&transfer->path));
    const bool is_root = transfer->path.length == strlen(plan->rules.label);
    return metadata == NULL || (is_root && !plan->rules.may_update) ||
           output_set_metadata(directory, metadata, error);
}

static transfer_step merge_entry;

static bool merge_directory(struct transfer *transfer, struct safe_path *from, struct safe_path *to,
                            struct error *error)
{
    const struct unixfs_metadata *stored =
        plan_metadata(transfer->plan, buffer_view(&transfer->path));
    const bool may_unlock =
        transfer->plan->rules.may_update || (stored != NULL && stored->has_mode);
    const mode_t mode = may_unlock ? directory_unlock(to) : 0;
    directory_unlock(from);
    const bool merged =
        transfer_each(transfer, from, to, merge_entry, error) &&
        (safe_path_remove(from->parent, from->name) ||
         FAIL_ERRNO(error, STATUS_STORAGE, "cannot remove its partial directory")) &&
        (!transfer->deletes ||
         plan_delete_extras(transfer->plan, to, &transfer->path, EXTRAS_ALL, error));
    if (!directory_relock(to, mode) && merged)
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot restore its mode");
    return merged && apply_metadata(transfer, to, error) &&
           (transfer->directories++ >= FEW_SYNCS || sync_one(to, error));
}

static bool merge_entry(struct transfer *transfer, struct safe_path *from, struct safe_path *to,
                        const struct stat *source, mode_t existing, struct error *error)
{
    if (S_ISDIR(source->st_mode) && S_ISDIR(existing))
        return merge_directory(transfer, from, to, error);
    if (!is_partial_name(to->name) &&
        !plan_check_replaceable(transfer->plan, existing, source->st_mode, error))
        return false;
    if (S_ISDIR(existing)) {
        transfer->path.length -= strlen(to->name) + 1;
        const bool is_gone =
            plan_make_way(transfer->plan, to->parent, &transfer->path, to->name, error);
        buffer_printf(&transfer->path, "/%s", to->name);
        if (!is_gone)
            return false;
        existing = 0;
    }
    // Moving a directory changes its "..", which takes permission to write to it.
    from->flags = S_ISDIR(source->st_mode) ? OPEN_DIRECTORY : O_RDONLY;
    const mode_t mode = S_ISDIR(source->st_mode) ? directory_unlock(from) : 0;
    return output_publish(from, to->parent, to->name, existing, error) &&
           (mode == 0 || ((directory_relock(to, mode) ||
                           FAIL_ERRNO(error, STATUS_STORAGE, "cannot restore its mode")) &&
                          sync_one(to, error)));
}

static bool finish_transfer(struct transfer *transfer, bool done, struct error *error)
{
    if (!done)
        error_prefix(error, "%s", buffer_string(&transfer->path));
    buffer_fini(&transfer->path);
    return done;
}

bool stage_merge(struct safe_path *stage, struct safe_path *output, struct plan *plan, bool deletes,
                 struct error *error)
{
    struct transfer transfer = { .plan = plan, .deletes = deletes };
    buffer_printf(&transfer.path, "%s", plan->rules.label);
    bool done = sync_tree(stage, error);
    const sigset_t signals = hold_signals();
    done = done && merge_directory(&transfer, stage, output, error);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    done = done && (transfer.directories <= FEW_SYNCS || sync_file_system(output, error));
    return finish_transfer(&transfer, done, error);
}

static transfer_step link_entry;

static bool link_directory(struct transfer *transfer, struct safe_path *from, struct safe_path *to,
                           const struct stat *source, struct error *error)
{
    if (safe_path_mount(from) != transfer->plan->mount || repository_is_at(safe_path_fd(from)))
        return FAIL(error, STATUS_USAGE,
                    "--atomic cannot carry over a mount point or a blockfetch repository");
    if (transfer->is_swapped)
        return transfer_each(transfer, from, to, link_entry, error);
    if (!stage_imitate(to, from, error) || !transfer_each(transfer, from, to, link_entry, error))
        return false;
    const bool is_changed =
        fingerprint_set_contains(&transfer->plan->paths, buffer_view(&transfer->path));
    const struct timespec times[] = { source->st_atim, source->st_mtim };
    if (fchmod(safe_path_fd(to), source->st_mode) != 0 ||
        (!is_changed && futimens(safe_path_fd(to), times) != 0) ||
        (geteuid() == 0 && fchown(safe_path_fd(to), source->st_uid, source->st_gid) != 0))
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot carry over its mode, owner and mtime");
    return apply_metadata(transfer, to, error);
}

static bool link_entry(struct transfer *transfer, struct safe_path *from, struct safe_path *to,
                       const struct stat *source, mode_t existing, struct error *error)
{
    if (fingerprint_set_contains(&transfer->plan->deleted, buffer_view(&transfer->path)) ||
        (existing != 0 && !S_ISDIR(source->st_mode)))
        return true;
    // A directory that a file replaces was deleted whole in the plan, unless it has gained since.
    if (existing != 0 && !S_ISDIR(existing))
        return FAIL(error, STATUS_INVALID, "has changed while the update was being built");
    const int old_parent = safe_path_fd(from->parent);
    const int parent = safe_path_fd(to->parent);
    if (existing == 0 &&
        (S_ISDIR(source->st_mode) ? mkdirat(parent, to->name, source->st_mode | S_IRWXU)
                                  : linkat(old_parent, from->name, parent, to->name, 0)) != 0)
        return FAIL_ERRNO(error, STATUS_STORAGE, "--atomic cannot carry it over");
    return !S_ISDIR(source->st_mode) || link_directory(transfer, from, to, source, error);
}

// The two paths now lead to each other's trees. What other programs have added to the old one
// meanwhile must not go with it.
static bool retire_old_tree(struct transfer *transfer, struct safe_path *old,
                            struct safe_path *output, struct error *error)
{
    transfer->is_swapped = true;
    NAMES_EACH (path, &transfer->plan->deletions)
        plan_list_deletion(transfer->plan, path);
    return sync_name(output->parent, output->name, error) &&
           transfer_each(transfer, old, output, link_entry, error) &&
           ((safe_path_close(old) && safe_path_remove(old->parent, old->name)) ||
            FAIL_ERRNO(error, STATUS_STORAGE, "is updated, but its old version stays in %s",
                       old->name));
}

bool stage_swap(struct safe_path *stage, struct safe_path *output, struct plan *plan,
                struct error *error)
{
    struct transfer transfer = { .plan = plan };
    buffer_printf(&transfer.path, "%s", plan->rules.label);
    struct stat status;
    bool done = safe_path_stat(output->parent, output->name, &status, error) &&
                link_directory(&transfer, output, stage, &status, error) && sync_tree(stage, error);
    const sigset_t signals = hold_signals();
    const int parent = safe_path_fd(output->parent);
    done = done &&
           ((safe_path_close(stage) && safe_path_close(output) &&
             renameat2(parent, stage->name, parent, output->name, RENAME_EXCHANGE) == 0) ||
            FAIL_ERRNO(error, STATUS_STORAGE, "--atomic cannot exchange it for the new version")) &&
           retire_old_tree(&transfer, stage, output, error);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    return finish_transfer(&transfer, done, error);
}
