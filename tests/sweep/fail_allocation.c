// Preloaded into the release build: fails the allocation numbered $FAIL_ALLOCATION, in whichever
// library and in the command or its helper process. Only the first from each place counts, since a
// command makes thousands from a few. It reports through files in the working directory:
// `allocation-failed` holds the call stack, and `crashed` is made by a fatal signal.
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own allocator
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

enum { PLACE_FRAMES = 5, REPORT_FRAMES = 24, PLACE_BITS = 18 };

static struct counts {
    atomic_long left;
    atomic_bool seen[1 << PLACE_BITS];
} * counts;

static void report_failure(void)
{
    void *frames[REPORT_FRAMES];
    const int fd = open("allocation-failed", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    backtrace_symbols_fd(frames, backtrace(frames, REPORT_FRAMES), fd);
    close(fd);
}

static void on_crash(int number)
{
    close(open("crashed", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    signal(number, SIG_DFL);
    raise(number);
}

__attribute__((constructor)) static void start(void)
{
    void *frame = NULL;
    backtrace(&frame, 1); // its first call allocates
    signal(SIGSEGV, on_crash);
    signal(SIGABRT, on_crash);
    struct counts *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    shared->left = strtol(getenv("FAIL_ALLOCATION"), NULL, 10);
    counts = shared;
}

static bool fails(void)
{
    if (counts == NULL || counts->left <= 0)
        return false;
    void *frames[PLACE_FRAMES] = { 0 };
    backtrace(frames, PLACE_FRAMES);
    uint64_t place = 0;
    for (size_t i = 0; i < PLACE_FRAMES; i++)
        place = (place + (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15U;
    if (atomic_exchange(&counts->seen[place >> (64 - PLACE_BITS)], true) || --counts->left != 0)
        return false;
    report_failure();
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved
void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return fails() ? NULL : __libc_realloc(memory, size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
