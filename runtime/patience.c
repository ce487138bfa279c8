#include "runtime/patience.h"

#include <unistd.h>

bool patience_wait(struct patience *patience)
{
    if (patience->waited_us / 1000 >= patience->limit_ms)
        return false;
    usleep(patience->slice_us);
    patience->waited_us += patience->slice_us;
    return true;
}
