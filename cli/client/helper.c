#include "cli/client/helper.h"

#include "cli/client/inheritance.h"
#include "cli/client/temporary_repository.h"
#include "daemon/node.h"
#include "runtime/base/file.h"
#include "runtime/base/poll_wait.h"
#include "runtime/base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REPORT_SLICE_MS = 100, OWN_SLICE_US = 5000 };

// Whatever else the command had open, a pipe to its reader above all, must close with the command.
static void keep_only(const int *kept, size_t count)
{
    const int null = open("/dev/null", O_RDWR);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(null, stream);
    for (unsigned from = STDERR_FILENO + 1; from != 0;) {
        unsigned next_kept = UINT_MAX;
        for (size_t i = 0; i < count; i++) {
            if ((unsigned)kept[i] >= from)
                next_kept = MIN(next_kept, (unsigned)kept[i]);
        }
        if (next_kept > from)
            close_range(from, next_kept - 1, 0);
        from = next_kept + 1;
    }
}

static _Noreturn void run_helper(const struct config *config, const struct repository *owned,
                                 int report)
{
    const int kept[] = { owned->run_directory, owned->locks, report };
    keep_only(kept, COUNT_OF(kept));
    prctl(PR_SET_NAME, "blockfetch-help");
    inheritance_publish(owned, config);
    temporary_repositories_clear(owned->path);

    struct error error = { .status = STATUS_OK };
    struct node *node = node_open(config, owned, false, &error);
    if (node != NULL)
        error.status = STATUS_OK;
    // If the command is gone by now, the node soon sees that for itself.
    const bool reported = file_write(report, view_of(&error, sizeof error));
    close(report);
    const bool ran = node != NULL && node_run(node, &error);
    temporary_repository_remove(config);
    exit(reported && ran ? EXIT_SUCCESS : EXIT_FAILURE);
}

// In slices, so that time spent suspended does not count.
static bool await_report(int report, uint64_t timeout_ms, struct error *error)
{
    for (uint64_t waited_ms = 0; waited_ms < timeout_ms; waited_ms += REPORT_SLICE_MS) {
        if (poll(&(struct pollfd){ .fd = report, .events = POLLIN }, 1, REPORT_SLICE_MS) <= 0)
            continue;
        size_t length = 0;
        if (file_read(report, error, sizeof *error, &length) && length == sizeof *error)
            return error->status == STATUS_OK;
        return FAIL(error, STATUS_FAILED,
                    "the helper process ended while starting; `blockfetch daemon` may say why");
    }
    return FAIL(error, STATUS_NOT_FOUND, "the helper process has been starting for %s",
                text_of_duration(timeout_ms).text);
}

// It is a grandchild in a session of its own, so that Ctrl-C and Ctrl-Z reach the command alone.
static bool fork_helper(const struct config *config, const struct repository *owned,
                        uint64_t timeout_ms, struct error *error)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "start the helper process");
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        setsid();
        if (fork() == 0)
            run_helper(config, owned, report[1]);
        _exit(EXIT_SUCCESS);
    }
    close(report[1]);
    const bool is_ready = child > 0 ? await_report(report[0], timeout_ms, error)
                                    : FAIL_ERRNO(error, STATUS_FAILED, "start the helper process");
    close(report[0]);
    if (child > 0 && !is_ready)
        kill(-child, SIGKILL); // its process group; one that is stuck would keep the repository
    if (child > 0)
        waitpid(child, NULL, 0);
    return is_ready;
}

static bool while_guarded(const struct repository *owned,
                          bool (*work)(const struct store_paths *paths, struct error *error),
                          struct error *error)
{
    const struct store_paths paths = repository_store_paths(owned);
    const int guard = repository_guard(owned, error);
    if (guard < 0)
        return false;
    const bool is_done = work(&paths, error);
    close(guard);
    return is_done;
}

bool helper_start(const struct config *config, const struct repository *joined, uint64_t timeout_ms,
                  struct error *error)
{
    if (!joined->is_ours)
        return FAIL(error, STATUS_USAGE,
                    "%s is another user's repository, and its daemon is not running", joined->path);
    struct repository owned; // opened again, because a lock belongs to one opening of the file
    if (!repository_open(&owned, joined->path, error))
        return false;
    const struct store_paths paths = repository_store_paths(&owned);
    // An upgrade of a large store could outlast the wait for a helper.
    const bool started =
        !repository_try_own(&owned) || (while_guarded(&owned, store_prepare, error) &&
                                        fork_helper(config, &owned, timeout_ms, error));
    struct error damage;
    if (!started && !store_check_index(&paths, &damage))
        *error = damage;
    repository_close(&owned);
    return started;
}

bool helper_rebuild_index_if_damaged(const struct config *config, const struct observer *observer,
                                     bool *is_rebuilt, struct error *error)
{
    struct repository owned;
    struct error ignored; // the command's own attempt has reported it, or will
    *is_rebuilt = false;
    if (!repository_open(&owned, config->repo, &ignored))
        return true;
    const struct store_paths paths = repository_store_paths(&owned);
    struct poll_wait wait = { .slice_us = OWN_SLICE_US, .limit_ms = config->timeout_ms };
    bool is_owned = false;
    while (owned.is_ours && !store_check_index(&paths, &ignored) && !is_owned &&
           poll_wait_sleep(&wait))
        is_owned = repository_try_own(&owned);
    if (is_owned)
        observer->note(NULL, "the index is damaged: rebuilding it from the journal");
    *is_rebuilt = is_owned && while_guarded(&owned, store_rebuild_index, error);
    repository_close(&owned);
    return *is_rebuilt == is_owned;
}
