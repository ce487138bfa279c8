#include "cli/commands/side_by_side.h"

#include "cli/client/temporary_repository.h"
#include "cli/ui/output.h"
#include "runtime/base/memory.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 16, PROGRESS_EVERY_MS = 100 };

// In memory that all the processes share.
struct shared_work {
    atomic_size_t next;
    atomic_uint_fast64_t done_bytes;
    uint8_t outcomes[]; // 0 until it has ended, and then one more than its status
};

static struct shared_work *shared;
static uint64_t reported_bytes; // of the item in hand

static void share_progress(uint64_t done_bytes, uint64_t total_bytes, uint32_t sources)
{
    (void)total_bytes, (void)sources;
    shared->done_bytes += done_bytes - reported_bytes;
    reported_bytes = done_bytes;
}

static void run_items(struct side_by_side *work)
{
    for (size_t index = 0; (index = shared->next++) < work->count;) {
        struct error error;
        reported_bytes = 0;
        bool done = work->run(work->context, index, &error);
        if (!output_is_json() && isatty(STDERR_FILENO))
            fputs("\r\033[K", stderr); // the bar is another process's
        struct error later;
        done = output_flush(done ? &error : &later) && done;
        if (!done)
            output_error(&error);
        shared->outcomes[index] = (uint8_t)(1 + (done ? STATUS_OK : error.status));
    }
}

// It starts on a byte from `gate`, and holds that open until it ends.
static _Noreturn void be_worker(struct side_by_side *work, struct invocation *invocation,
                                pid_t parent, int gate)
{
    static struct observer observer;
    observer = terminal_observer;
    observer.progress = share_progress;
    // Lines from several workers must not mix. On a terminal they wait for the bar to be cleared.
    static char room[BUFSIZ];
    setvbuf(stdout, room, isatty(STDOUT_FILENO) ? _IOFBF : _IOLBF, sizeof room);
    char go = 0;
    struct error error;
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent || read(gate, &go, 1) != 1)
        _exit(STATUS_FAILED);
    invocation->client = client_open(&invocation->config, &observer, &error);
    if (invocation->client == NULL) {
        output_error(&error);
        _exit((int)error.status);
    }
    run_items(work);
    client_close(invocation->client);
    _exit(STATUS_OK);
}

static void watch_workers(struct side_by_side *work, int gate, size_t worker_count)
{
    static const char go[MAX_WORKERS];
    if (send(gate, go, worker_count, MSG_NOSIGNAL) < 0)
        return;
    while (poll(&(struct pollfd){ .fd = gate, .events = POLLIN }, 1, PROGRESS_EVERY_MS) <= 0) {
        work->done_bytes = shared->done_bytes;
        progress_update(work->done_bytes, 0, 0);
    }
    work->done_bytes = shared->done_bytes;
}

static bool run_workers(struct side_by_side *work, struct invocation *invocation,
                        struct error *error)
{
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) != 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot start the workers");
    // A rate is each client's own, so only one may run.
    const size_t wanted = invocation->config.download_rate > 0 ? 0 : MIN(work->count, MAX_WORKERS);
    const pid_t parent = getpid();
    pid_t workers[MAX_WORKERS];
    size_t count = 0;
    for (; count < wanted && (workers[count] = fork()) >= 0; count++) {
        if (workers[count] == 0) {
            close(gate[0]);
            be_worker(work, invocation, parent, gate[1]);
        }
    }
    close(gate[1]);
    // Our client keeps the node up from the first item to the last.
    const bool is_ready =
        invocation_client(invocation, error) != NULL && work->prepare(work->context, error);
    if (is_ready)
        watch_workers(work, gate[0], count);
    shutdown(gate[0], SHUT_RDWR);
    close(gate[0]);
    while (count > 0)
        waitpid(workers[--count], NULL, 0);
    work->is_in_turn = true;
    if (is_ready)
        run_items(work);
    return is_ready;
}

static bool check_outcomes(size_t count, struct error *error)
{
    size_t failed = 0;
    enum status first = STATUS_OK;
    for (size_t i = 0; i < count; i++) {
        const enum status status =
            shared->outcomes[i] == 0 ? STATUS_FAILED : (enum status)(shared->outcomes[i] - 1);
        if (status != STATUS_OK && failed++ == 0)
            first = status;
    }
    return failed == 0 || FAIL(error, first, "%zu of %zu failed", failed, count);
}

bool side_by_side_run(struct side_by_side *work, struct invocation *invocation, struct error *error)
{
    struct config *config = &invocation->config;
    if ((config->repo == NULL && !option_is_on(invocation, "pin") &&
         !temporary_repository_make(config, error)) ||
        !output_flush(error))
        return false;
    const size_t bytes = sizeof *shared + work->count;
    shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot start the workers");
    const bool done = run_workers(work, invocation, error) && check_outcomes(work->count, error);
    munmap(shared, bytes);
    return done;
}
