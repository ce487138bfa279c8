// What crosses the wire between two of our nodes, by the seeder's count.
#include "tests/support/nodes.h"

TestSuite(delta, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

Test(delta, text_is_compressed_on_a_slow_link)
{
    const struct test_node seeder = blockfetch_start("seeder", "--upload-rate 4M");
    run_ok("mkdir tree; seq -f 'line %%g of some text' 500000 >tree/large; "
           "head -c 1000000 tree/large | tac | split -b 5000 - tree/small");
    const char *cid = run_ok("%s put tree", seeder.cli);
    run_ok("blockfetch get %s --peer %s -o out && " SAME_TREES "tree out", cid, seeder.address);
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 6 * MIB); // of 13
}
