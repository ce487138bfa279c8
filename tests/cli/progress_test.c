// The progress bar, on a pseudo-terminal.
#include "tests/support/nodes.h"

TestSuite(progress, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 60);

// Returns what a put of slow input writes to a terminal with those modes.
static const char *put_on_terminal(const char *modes, const char *reader)
{
    return run_ok("TERM=xterm script -qec 'stty %s; for i in 1 2 3; do head -c 1M /dev/zero; "
                  "sleep 0.3; done | blockfetch put - %s' /dev/null",
                  modes, reader);
}

Test(progress, is_drawn_and_removed_before_the_result)
{
    const char *screen = put_on_terminal("cols 80", "");
    assert_contains(screen, "/s\033[K");
    assert_contains(screen, "\r\033[KQm");
}

Test(progress, stays_off_a_terminal_that_a_pager_has_taken_over)
{
    cr_assert_null(strchr(put_on_terminal("cols 80 -icanon", ""), '\033'));
}

Test(progress, leaves_the_terminal_to_the_reader_of_a_short_pipe)
{
    cr_assert_null(strchr(put_on_terminal("cols 80", "| cat"), '\033'));
}

Test(progress, never_reaches_the_last_column)
{
    static const size_t widths[] = { 20, 8 };
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const char *screen = put_on_terminal(sandbox_printf("cols %zu", widths[i]), ">/dev/null");
        assert_contains(screen, "MiB");
        for (const char *frame = screen; (frame = strchr(frame, '\r')) != NULL;)
            cr_assert_lt(strcspn(++frame, "\033"), widths[i], "%s", frame);
    }
}

Test(progress, says_that_it_waits_while_nothing_has_been_found)
{
    const struct test_node empty = blockfetch_start("empty", "");
    const struct outcome outcome =
        run("TERM=xterm script -qec 'blockfetch get $(echo absent | blockfetch put -n -) "
            "--timeout 2s --peer %s' /dev/null",
            empty.address);
    assert_contains(outcome.out, "\rwaiting for data");
    assert_contains(outcome.out, "\r\033[Kblockfetch: ");
}

Test(progress, a_fetch_shows_its_bar_total_time_left_and_peers)
{
    const struct test_node seeder = blockfetch_start("seeder", "");
    write_random_file("file", 2 * MIB, 1);
    const char *screen =
        run_ok("TERM=xterm script -qec \"stty cols 100; blockfetch get $(%s put file) -o out "
               "--download-rate 1MiB --peer %s\" /dev/null",
               seeder.cli, seeder.address);
    static const char *const parts[] = { "\r[#", "%  ", " of 2.0 MiB", "  ETA ", "  1 peer\033" };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_contains(screen, parts[i]);
}
