#include "tests/support/shell.h"

#include "runtime/base/file.h"
#include "runtime/base/list.h"
#include "tests/support/random.h"
#include "tests/support/skip.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct process {
    struct link link;
    pid_t pid;
    int out, err;
};

struct kept_string {
    struct link link;
    char *text;
};

static const char *sandbox;
static struct list processes;
static struct list strings;

static char *keep(char *text)
{
    struct kept_string *kept = NEW(struct kept_string);
    kept->text = text;
    list_append(&strings, &kept->link);
    return text;
}

__attribute__((format(printf, 1, 0))) static char *keep_formatted(const char *format,
                                                                  va_list arguments)
{
    char *text = NULL;
    cr_assert_geq(vasprintf(&text, format, arguments), 0);
    return keep(text);
}

// Declares `text` as the formatted arguments of the calling function.
#define FORMAT_ARGUMENTS(text, format)                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    const char *const text = keep_formatted(format, arguments); /* NOLINT */                       \
    va_end(arguments)

const char *sandbox_printf(const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    return text;
}

static const char *drain(int fd)
{
    size_t length = (size_t)lseek(fd, 0, SEEK_END);
    char *text = keep(memory_zeroed(length + 1, 1));
    cr_assert(file_read_at(fd, text, length, 0, &length));
    if (length > 0 && text[length - 1] == '\n')
        text[length - 1] = '\0';
    close(fd);
    return text;
}

static pid_t spawn(const char *command)
{
    struct process *process = NEW(struct process);
    process->out = memfd_create("out", MFD_CLOEXEC);
    process->err = memfd_create("err", MFD_CLOEXEC);
    process->pid = fork();
    if (process->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); // even if the test crashes or times out
        setpgid(0, 0);
        signal(SIGPIPE, SIG_DFL);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(process->out, STDOUT_FILENO);
        dup2(process->err, STDERR_FILENO);
        execlp("bash", "bash", "-o", "pipefail", "-c", command, NULL);
        _exit(127);
    }
    cr_assert_gt(process->pid, 0);
    list_append(&processes, &process->link);
    return process->pid;
}

struct outcome finish(pid_t pid, int signal)
{
    struct outcome outcome = { .status = -1 };
    LIST_EACH (struct process, process, &processes, link) {
        if (process->pid != pid)
            continue;
        int status = 0;
        kill(pid, signal);
        cr_assert_eq(waitpid(pid, &status, 0), pid);
        outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        outcome.out = drain(process->out);
        outcome.err = drain(process->err);
        list_remove(&process->link);
        free(process);
    }
    cr_assert_neq(outcome.status, -1, "process %d is not ours", pid);
    return outcome;
}

pid_t start(const char *format, ...)
{
    FORMAT_ARGUMENTS(command, format);
    return spawn(sandbox_printf("exec env %s", command));
}

struct outcome run(const char *format, ...)
{
    FORMAT_ARGUMENTS(command, format);
    return finish(spawn(command), 0);
}

const char *run_ok(const char *format, ...)
{
    FORMAT_ARGUMENTS(command, format);
    return run_failing(0, "", "set -e; %s", command).out;
}

struct outcome run_failing(int status, const char *message, const char *format, ...)
{
    FORMAT_ARGUMENTS(command, format);
    const struct outcome outcome = finish(spawn(command), 0);
    cr_assert(outcome.status == status && strstr(outcome.err, message) != NULL,
              "%s\nexited %d, expected %d with \"%s\"\nstdout: %.2000s\nstderr: %.4000s", command,
              outcome.status, status, message, outcome.out, outcome.err);
    return outcome;
}

const char *run_until_ok(const char *format, ...)
{
    FORMAT_ARGUMENTS(command, format);
    useconds_t pause_us = 5000;
    for (const time_t end = time(NULL) + 60; time(NULL) < end;
         pause_us = MIN(2 * pause_us, 100000)) {
        const struct outcome outcome = run("set -e; %s", command);
        if (outcome.status == 0)
            return outcome.out;
        usleep(pause_us);
    }
    return run_ok("%s", command);
}

// Criterion hands a worker this data at any address.
__attribute__((no_sanitize("alignment"))) static unsigned timeout_of_test(void)
{
    const double timeout = criterion_current_test->data->timeout;
    return (unsigned)(timeout > 0 ? timeout : criterion_current_suite->data->timeout);
}

void sandbox_enter(void)
{
    // A run in the background inherits these as ignored, and would pass that on to its commands.
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
    // Criterion's own timeouts sometimes fail to fire when tests run side by side.
    alarm(timeout_of_test());

    const char *build = dirname(keep(realpath("/proc/self/exe", NULL)));
    const char *temporary = getenv("TMPDIR");
    sandbox =
        mkdtemp(keep(memory_printf("%s/blockfetch-test-XXXXXX", temporary ? temporary : "/tmp")));
    cr_assert_not_null(sandbox);
    cr_assert_eq(chdir(sandbox), 0);
    run_ok("mkdir work reports");
    cr_assert_eq(chdir("work"), 0);

    // Reports go to files, because a helper process has no stderr.
    const char *reports = sandbox_printf("log_path=%s/reports/report:print_stacktrace=1", sandbox);
    setenv("ASAN_OPTIONS",
           sandbox_printf("%s:intercept_tls_get_addr=0:quarantine_size_mb=16:hard_rss_limit_mb=256",
                          reports),
           1);
    setenv("UBSAN_OPTIONS", reports, 1);
    setenv("TSAN_OPTIONS", sandbox_printf("%s:atexit_sleep_ms=0", reports), 1);
    const char *program = getenv("PROGRAM_DIR");
    setenv("PATH", sandbox_printf("%s:%s", program ? program : build, getenv("PATH")), 1);
    setenv("SOURCE_DIR", sandbox_printf("%s/../..", build), 1);
    setenv("BLOCKFETCH_NETWORK", "private", 1);
    setenv("BLOCKFETCH_REPO", sandbox_printf("%s/work/repo", sandbox), 1);
    unsetenv("BXFI_MAP"); // Criterion's own; it would confuse a test binary that we run
}

// Slower than a kill, but the process writes its coverage counts, and its shutdown is checked too.
static void stop_gently(pid_t pid)
{
    struct pollfd end = { .fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN };
    kill(-pid, SIGTERM);
    kill(-pid, SIGCONT);
    poll(&end, 1, 5000);
    close(end.fd);
}

void sandbox_leave(void)
{
    LIST_EACH (struct process, process, &processes, link) {
        if (getenv("STOP_GENTLY") != NULL)
            stop_gently(process->pid);
        kill(-process->pid, SIGKILL);
        finish(process->pid, SIGKILL);
    }
    cr_assert_eq(chdir("/"), 0);
    // The leak checker of a process that is killed while exiting says that line, which is no fault.
    const char *reports =
        run("grep -rhv 'Unable to get registers' %s/reports; chmod -R u+rwx %s; rm -rf %s", sandbox,
            sandbox, sandbox)
            .out;
    if (reports[0] != '\0') {
        fprintf(stderr, "%s\n", reports);
        abort(); // an assertion after the test's body would not fail it
    }
    LIST_EACH (struct kept_string, kept, &strings, link) {
        list_remove(&kept->link);
        free(kept->text);
        free(kept);
    }
}

void write_random_file(const char *path, uint64_t size, uint64_t seed)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    cr_assert_geq(fd, 0, "cannot create %s", path);
    struct random random = { seed };
    uint8_t *chunk = memory_allocate(MIB);
    for (uint64_t done = 0; done < size; done += MIB) {
        const size_t length = MIN(MIB, size - done);
        random_fill(&random, chunk, length);
        cr_assert(file_write(fd, view_of(chunk, length)));
    }
    free(chunk);
    close(fd);
}

const char *require_variable(const char *name)
{
    const char *value = getenv(name);
    if (value == NULL || value[0] == '\0')
        skip_test("%s is not set", name);
    return value;
}
