// measure REPORT COMMAND...: writes wall seconds, CPU seconds, and the largest process's peak
// resident and anonymous KiB to REPORT. It adopts orphans, so a helper process is counted with its
// command.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

enum { SAMPLE_US = 100000 };

static void interrupt(int signal_number)
{
    (void)signal_number;
}

// Of the process or a descendant. The kernel keeps no peak of this.
static long largest_anonymous_kib(long pid)
{
    char text[256];
    long kib = 0;
    snprintf(text, sizeof text, "/proc/%ld/status", pid);
    FILE *file = fopen(text, "re");
    while (file != NULL && fgets(text, sizeof text, file) != NULL) {
        if (strncmp(text, "RssAnon:", strlen("RssAnon:")) == 0)
            kib = strtol(text + strlen("RssAnon:"), NULL, 10);
    }
    if (file != NULL)
        fclose(file);
    snprintf(text, sizeof text, "/proc/%ld/task/%ld/children", pid, pid);
    file = fopen(text, "re");
    while (file != NULL && fscanf(file, "%255s", text) == 1) {
        const long of_child = largest_anonymous_kib(strtol(text, NULL, 10));
        kib = MAX(kib, of_child);
    }
    if (file != NULL)
        fclose(file);
    return kib;
}

int main(int argc, char **argv)
{
    FILE *report = argc > 2 ? fopen(argv[1], "we") : NULL;
    if (report == NULL || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return EXIT_FAILURE;
    const double started = now_seconds();
    const pid_t command = fork();
    if (command == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    int status = -1;
    long anonymous_kib = 0;
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, SAMPLE_US }, { 0, SAMPLE_US } }, NULL);
    while (waitpid(command, &status, 0) < 0 && errno == EINTR) {
        const long now_kib = largest_anonymous_kib(getpid());
        anonymous_kib = MAX(anonymous_kib, now_kib);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
    const double elapsed = now_seconds() - started;
    while (wait(NULL) > 0) {
    }
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    fprintf(report, "%f %f %ld %ld\n", elapsed,
            seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), usage.ru_maxrss,
            anonymous_kib);
    return fclose(report) == 0 && status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
