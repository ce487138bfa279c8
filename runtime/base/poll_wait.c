#include "runtime/base/poll_wait.h"

#include <unistd.h>

bool poll_wait_sleep(struct poll_wait *wait)
{
    if (wait->waited_us / 1000 >= wait->limit_ms)
        return false;
    usleep(wait->slice_us);
    wait->waited_us += wait->slice_us;
    return true;
}
