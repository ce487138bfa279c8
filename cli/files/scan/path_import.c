#include "cli/files/scan/path_import.h"

#include "blockstore/unixfs/directory_import.h"
#include "cli/files/symlink_target.h"
#include "daemon/config/repository_layout.h"
#include "runtime/base/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Kubo stores no mode for a symlink, nor for a file whose mode is 0.
static struct unixfs_metadata metadata_of(const struct path_import *import,
                                          const struct stat *status)
{
    struct unixfs_metadata metadata = { .mode = status->st_mode & ALLPERMS };
    metadata.has_mode = import->preserve_mode && (S_ISDIR(status->st_mode) ||
                                                  (S_ISREG(status->st_mode) && metadata.mode != 0));
    metadata.has_mtime = import->preserve_mtime;
    metadata.mtime_seconds = status->st_mtim.tv_sec;
    metadata.mtime_nanoseconds = (uint32_t)status->st_mtim.tv_nsec;
    return metadata;
}

static bool import_file_at(struct path_import *import, int parent_fd, const char *name,
                           struct imported *result, struct error *error)
{
    struct local_file file;
    if (!local_file_open(&file, parent_fd, name, import->filter.follows_symlinks, &import->progress,
                         error))
        return false;
    import->file_count++;
    import->lost_modes +=
        !import->preserve_mode && (file.status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
    const bool imported = import_file(&import->files, &import->importer, &file,
                                      metadata_of(import, &file.status), result, error);
    close(file.fd);
    return imported;
}

static bool import_symlink_at(struct path_import *import, int parent_fd, const char *name,
                              size_t depth, struct imported *result, struct error *error)
{
    char target[PATH_MAX + 1];
    struct stat status = { 0 };
    const ssize_t length = readlinkat(parent_fd, name, target, PATH_MAX);
    if (length < 0 ||
        (import->preserve_mtime && fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0))
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot read the symlink");
    target[length] = '\0';
    import->leaving_symlinks += depth > 0 && symlink_leaves_tree(target, depth);
    return import_symlink(&import->importer, view_of(target, (size_t)length),
                          metadata_of(import, &status), result, error);
}

struct tree_import {
    struct tree_visitor visitor;
    struct path_import *import;
    size_t depth;
    struct directory_builder open[TREE_SCAN_MAX_DEPTH];
};

static struct tree_import *tree_of(struct tree_visitor *visitor)
{
    return CONTAINER_OF(visitor, struct tree_import, visitor);
}

static bool attach(struct tree_import *tree, const char *name, const struct imported *child)
{
    if (tree->depth == 0)
        tree->import->root = *child;
    else
        directory_builder_add(&tree->open[tree->depth - 1], view_of_string(name), child);
    return true;
}

static bool on_file(struct tree_visitor *visitor, int parent_fd, const char *name,
                    struct error *error)
{
    struct tree_import *tree = tree_of(visitor);
    struct imported file;
    return import_file_at(tree->import, parent_fd, name, &file, error) && attach(tree, name, &file);
}

static bool on_symlink(struct tree_visitor *visitor, int parent_fd, const char *name,
                       struct error *error)
{
    struct tree_import *tree = tree_of(visitor);
    struct imported link;
    return import_symlink_at(tree->import, parent_fd, name, tree->depth, &link, error) &&
           attach(tree, name, &link);
}

static void on_enter(struct tree_visitor *visitor)
{
    tree_of(visitor)->depth++;
}

static bool on_leave(struct tree_visitor *visitor, const char *name, const struct stat *status,
                     struct error *error)
{
    struct tree_import *tree = tree_of(visitor);
    struct directory_builder *builder = &tree->open[--tree->depth];
    struct imported directory;
    const bool imported = import_directory(&tree->import->importer, builder,
                                           metadata_of(tree->import, status), &directory, error);
    directory_builder_fini(builder);
    return imported && attach(tree, name, &directory);
}

struct tree_size {
    struct tree_visitor visitor;
    struct read_progress *progress;
};

static bool add_size(struct tree_visitor *visitor, int parent_fd, const char *name,
                     struct error *error)
{
    struct stat status;
    if (fstatat(parent_fd, name, &status, 0) != 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot examine it");
    struct read_progress *progress = CONTAINER_OF(visitor, struct tree_size, visitor)->progress;
    progress->total_bytes += (uint64_t)status.st_size;
    progress->observer->progress(0, progress->total_bytes, 0);
    return true;
}

static bool import_tree(struct path_import *import, const char *path, struct error *error)
{
    struct tree_import *tree = NEW(struct tree_import);
    tree->visitor =
        (struct tree_visitor){ on_file, on_symlink, on_enter, on_leave, .reads_files = true };
    tree->import = import;
    const bool imported = tree_scan(path, &import->filter, &tree->visitor, &import->skips, error);
    while (tree->depth > 0)
        directory_builder_fini(&tree->open[--tree->depth]);
    free(tree);
    if (imported && import->file_count == 0 && import->leaving_symlinks > 0 &&
        !import->allows_only_symlinks)
        return FAIL(error, STATUS_USAGE,
                    "%s holds no file, only symlinks that lead out of it: give -L to store what "
                    "they point to, or --dereference-symlinks=false to store the bare links",
                    path);
    return imported;
}

static bool import_stream(struct path_import *import, const char *path, struct error *error)
{
    if (import->files.referrer != NULL)
        return FAIL(error, STATUS_USAGE, "--nocopy needs files, and %s cannot be read again",
                    input_name(path));
    const int fd = input_open(path, error);
    if (fd < 0)
        return false;
    struct local_file file;
    bool imported = local_file_of_stream(&file, fd, &import->progress, error);
    import->progress.total_bytes = (uint64_t)file.status.st_size;
    import->file_count = 1;
    imported = imported && import_file(&import->files, &import->importer, &file,
                                       (struct unixfs_metadata){ 0 }, &import->root, error);
    close(fd);
    return imported || FAIL_WITHIN(error, "%s", input_name(path));
}

static bool import_single(struct path_import *import, const char *path, const struct stat *status,
                          struct error *error)
{
    import->progress.total_bytes = (uint64_t)status->st_size;
    if (S_ISREG(status->st_mode))
        return import_file_at(import, AT_FDCWD, path, &import->root, error);
    if (!S_ISLNK(status->st_mode))
        return refuse_special_file(status->st_mode, error);
    if (!import->allows_only_symlinks)
        return FAIL(error, STATUS_USAGE,
                    "it is a symlink: give -L to store what it points to, or "
                    "--dereference-symlinks=false to store the bare link");
    return import_symlink_at(import, AT_FDCWD, path, 0, &import->root, error);
}

static bool examine_root(const struct path_import *import, const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status,
                   import->filter.follows_symlinks ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
}

static bool import_unwrapped(struct path_import *import, const char *path, struct error *error)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || (stat(path, &status) == 0 && S_ISFIFO(status.st_mode)))
        return import_stream(import, path, error);
    if (!examine_root(import, path, &status))
        return FAIL_ERRNO(error, STATUS_FAILED, "%s: cannot open it", path);
    if (S_ISDIR(status.st_mode))
        return import_tree(import, path, error);
    return import_single(import, path, &status, error) || FAIL_WITHIN(error, "%s", path);
}

// The last name in the path, looking past ".", ".." and, as Kubo does, a symlink that is followed;
// the CID for what has no name.
static char *wrapped_name(const char *path, bool follows_symlink, const struct cid *cid)
{
    char *trimmed = memory_copy_string(path);
    for (size_t end = strlen(trimmed); end > 0 && trimmed[end - 1] == '/'; end--)
        trimmed[end - 1] = '\0';
    const char *last = basename(trimmed);
    char *resolved = NULL;
    if (follows_symlink || strcmp(last, ".") == 0 || strcmp(last, "..") == 0) {
        resolved = realpath(path, NULL);
        last = resolved != NULL ? basename(resolved) : "";
    }
    const bool nameless = last[0] == '\0' || strcmp(path, "-") == 0;
    const struct cid_text cid_text = cid_format(cid);
    char *name = memory_copy_string(nameless ? cid_text.text : last);
    free(resolved);
    free(trimmed);
    return name;
}

static bool wrap_root(struct path_import *import, const char *path, struct error *error)
{
    char *name = wrapped_name(path, import->filter.follows_symlinks, &import->root.cid);
    struct directory_builder wrapper = { 0 };
    directory_builder_add(&wrapper, view_of_string(name), &import->root);
    const bool imported = import_directory(&import->importer, &wrapper,
                                           (struct unixfs_metadata){ 0 }, &import->root, error);
    directory_builder_fini(&wrapper);
    free(name);
    return imported;
}

static bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
}

static bool check_not_repository(const char *path, struct error *error)
{
    char *repository = repository_around(path);
    if (repository == NULL)
        return true;
    error_set(error, STATUS_USAGE,
              "%s is, or is part of, the blockfetch repository %s, whose keys must not be "
              "published; to move content, use car export",
              path, repository);
    free(repository);
    return false;
}

// Its globs are read anew, as those of the directory that holds it.
static bool check_not_excluded(const struct path_globs *excludes, const char *path,
                               struct error *error)
{
    struct string_list texts = { 0 };
    for (size_t i = 0; i < excludes->count; i++)
        string_list_add(&texts, view_of_string(excludes->items[i].text));
    const char *name = basename(path);
    char *directory = view_copy_string(view_of(path, (size_t)(name - path)));
    struct path_globs globs;
    path_globs_init(&globs, &texts, directory);
    const bool is_excluded = path_globs_match(&globs, name, false);
    path_globs_fini(&globs);
    free(directory);
    string_list_fini(&texts);
    return !is_excluded ||
           FAIL(error, STATUS_USAGE, "--exclude leaves out %s itself, so nothing is stored", path);
}

bool path_import_prepare(struct path_import *import, const char *path, struct error *error)
{
    struct stat status;
    struct path_globs *excludes = &import->filter.excludes;
    const bool exists = !is_standard_input(path) && examine_root(import, path, &status);
    if (exists && !S_ISLNK(status.st_mode) && !check_not_repository(path, error))
        return false;
    if (exists && !S_ISDIR(status.st_mode) && !check_not_excluded(excludes, path, error))
        return false;
    bool scanned = true;
    if (exists && S_ISDIR(status.st_mode) &&
        (import->needs_total || !path_globs_check(excludes, "--exclude", error))) {
        struct tree_size size = { .visitor.file = add_size, .progress = &import->progress };
        struct tree_skips skips = { 0 };
        scanned = tree_scan(path, &import->filter, &size.visitor, &skips, error);
        string_list_fini(&skips.repositories);
    }
    return scanned && path_globs_check(excludes, "--exclude", error);
}

void path_import_fini(struct path_import *import)
{
    path_globs_fini(&import->filter.excludes);
    string_list_fini(&import->skips.repositories);
}

bool import_path(struct path_import *import, const char *path, struct error *error)
{
    if (is_standard_input(path)) // /dev/stdin is a symlink that nobody means to store
        path = "-";
    const bool imported = import_unwrapped(import, path, error);
    file_import_fini(&import->files);
    return imported && (!import->wrap || wrap_root(import, path, error));
}
