#include "runtime/base/poll_wait.h"

#include <unistd.h>

bool poll_wait_sleep(struct poll_wait *patience)
{
    if (patience->waited_us / 1000 >= patience->limit_ms)
        return false;
    usleep(patience->slice_us);
    patience->waited_us += patience->slice_us;
    return true;
}
