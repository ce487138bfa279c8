#include "cli/commands/command.h"
#include "cli/commands/help.h"
#include "cli/commands/repeat.h"
#include "cli/ui/output.h"
#include "exchange/share/ticket.h"

#include <blockfetch_version.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static char deadline_message[128];
static volatile sig_atomic_t reported_status = -1; // once only tidying up is left

static void on_deadline(int number)
{
    (void)number;
    if (reported_status >= 0)
        _exit(reported_status);
    // Standard error may be the very pipe that nobody reads.
    if (poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) > 0) {
        const ssize_t written = write(STDERR_FILENO, deadline_message, strlen(deadline_message));
        (void)written;
    }
    _exit(STATUS_NOT_FOUND);
}

// A signal, so that it also ends a command that is blocked on its own input or output. Being
// killed at any moment loses nothing.
static void start_deadline(uint64_t deadline_ms)
{
    if (output_is_json())
        snprintf(deadline_message, sizeof deadline_message,
                 "{\"error\":\"the deadline of %s has passed\",\"status\":%d}\n",
                 text_of_duration(deadline_ms).text, STATUS_NOT_FOUND);
    else
        snprintf(deadline_message, sizeof deadline_message,
                 "%sblockfetch: the deadline of %s has passed\n",
                 isatty(STDERR_FILENO) ? "\r\033[K" : "", text_of_duration(deadline_ms).text);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_deadline }, NULL);
    const struct timeval delay = { (time_t)(deadline_ms / 1000),
                                   (suseconds_t)(deadline_ms % 1000 * 1000) };
    setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = delay }, NULL);
}

static bool prepare_process(struct error *error)
{
    // With a standard stream closed, the next file opened would get our output.
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
    // Blocks come and go all the time: by default each would be mapped afresh, a page fault every 4
    // KiB.
    mallopt(M_MMAP_THRESHOLD, (int)(8 * MIB));
    mallopt(M_TRIM_THRESHOLD, (int)(16 * MIB));
    mallopt(M_ARENA_MAX, 1);
    signal(SIGXFSZ, SIG_IGN); // so that the write fails, with a cause
    return sodium_init() >= 0 || FAIL(error, STATUS_FAILED, "libsodium could not start");
}

static bool run(struct invocation *invocation, struct error *error)
{
    if (invocation->wants_version) {
        output_result(json_pack("{ss}", "version", BLOCKFETCH_VERSION),
                      "blockfetch " BLOCKFETCH_VERSION);
        return true;
    }
    if (invocation->wants_help) {
        help_print(invocation);
        return true;
    }
    const struct config *config = &invocation->config;
    const bool loaded = config_load(&invocation->config, error);
    output_configure(config->json);
    if (!loaded || !prepare_process(error))
        return false;
    // A deadline in the file or the environment is meant for the commands, not for their daemon.
    const bool is_daemon = strcmp(invocation->command->name, "daemon") == 0;
    if (config->deadline_ms > 0 && (!is_daemon || config_origin(config, "deadline") == ORIGIN_FLAG))
        start_deadline(config->deadline_ms);
    return run_outlasting_helper(invocation, error);
}

// Other users can read a command line in /proc for as long as it runs.
static void hide_ticket(const struct invocation *invocation, char **words)
{
    if (invocation->arguments.count == 0 || !ticket_is_meant(invocation->arguments.items[0]))
        return;
    for (bool has_begun = false; *words != NULL; words++) {
        has_begun |= ticket_is_meant(*words);
        if (has_begun)
            memset(*words, '*', strlen(*words));
    }
}

int main(int argc, char **argv)
{
    memory_govern_libraries();
    struct invocation invocation;
    struct error error;
    bool succeeded =
        invocation_parse(&invocation, argv + 1, argc > 0 ? (size_t)argc - 1 : 0, &error);
    hide_ticket(&invocation, argv);
    output_configure(invocation.config.json);
    succeeded = succeeded && run(&invocation, &error);
    progress_clear();

    struct error flush_error;
    if (!output_flush(&flush_error) && succeeded) {
        error = flush_error;
        succeeded = false;
    }
    if (!succeeded)
        output_error(&error);
    reported_status = succeeded ? STATUS_OK : (int)error.status;
    if (succeeded)
        invocation_stay_in_swarms(&invocation);
    invocation_fini(&invocation);
    return reported_status;
}
