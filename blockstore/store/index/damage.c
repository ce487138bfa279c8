#include "blockstore/store/index/damage.h"

#include "runtime/base/file.h"
#include "runtime/base/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGABRT, SIGFPE };
static struct sigaction earlier_actions[COUNT_OF(crash_signals)];
static _Thread_local const struct damage_report *volatile watched;

void damage_exit(const struct damage_report *report)
{
    close(open(report->mark_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    const bool is_told = file_write(STDERR_FILENO, view_of_string(report->line));
    (void)is_told;
    _exit(STATUS_STORAGE);
}

static void on_crash(int signal_number, siginfo_t *signal, void *context)
{
    (void)context;
    if (watched != NULL)
        damage_exit(watched);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &earlier_actions[i], NULL);
    if (signal->si_code <= 0) // it was sent; a fault recurs by itself
        raise(signal_number);
}

static void catch_crashes(void)
{
    const struct sigaction action = { .sa_sigaction = on_crash,
                                      .sa_flags = SA_SIGINFO | SA_ONSTACK };
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &action, &earlier_actions[i]);
}

void damage_watch(const struct damage_report *report)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_crashes);
    watched = report;
}
