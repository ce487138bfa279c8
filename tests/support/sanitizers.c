#include <criterion/hooks.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#include <stdbool.h>

// Criterion ignores a test's exit status after teardown, so a leak must abort to be noticed.
// The cap on memory is for the test's own process: both sides of a protocol, and their data. ASan
// must not open a file to check it, for some tests count on which descriptors are free. Its
// guess at the thread-local storage of a library loaded later, such as GnuTLS, can crash it.
const char *__asan_default_options(void)
{
    return "abort_on_error=1:detect_leaks=1:hard_rss_limit_mb=512:can_use_proc_maps_statm=0:"
           "quarantine_size_mb=64:intercept_tls_get_addr=0";
}

// The runner, which runs no test itself, leaks inside Criterion when timeouts differ.
static bool is_runner;

ReportHook(PRE_ALL)(struct criterion_test_set *tests)
{
    (void)tests;
    is_runner = true;
}

int __lsan_is_turned_off(void)
{
    return is_runner;
}
