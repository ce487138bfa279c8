#include "daemon/core/upload_hold.h"
#include "tests/daemon/fixture.h"

TestSuite(upload_hold, .init = node_fixture_enter, .fini = node_fixture_leave, .timeout = 60);

enum { MINUTE_MS = 60000 };

Test(upload_hold, is_shared_for_ten_minutes_and_ends_an_hour_after_its_last_upload)
{
    struct store_claim *claims[3];
    struct upload_hold *long_upload = upload_hold_join(&fixture_core, &claims[0]);
    upload_hold_leave(upload_hold_join(&fixture_core, &claims[1]));
    hosts_skip_time(10 * MINUTE_MS);
    upload_hold_leave(upload_hold_join(&fixture_core, &claims[2]));
    cr_assert(claims[0] == claims[1] && claims[1] != claims[2]);

    hosts_skip_time(60 * MINUTE_MS - 1);
    cr_assert_eq(fixture_core.upload_holds.count, 2);
    hosts_skip_time(1);
    cr_assert_eq(fixture_core.upload_holds.count, 1);
    upload_holds_release(&fixture_core);
    cr_assert_eq(fixture_core.upload_holds.count, 1);
    upload_hold_leave(long_upload);
    hosts_skip_time(60 * MINUTE_MS);
    cr_assert_eq(fixture_core.upload_holds.count, 0);
}
