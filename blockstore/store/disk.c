#include "blockstore/store/disk.h"

#include <fcntl.h>

enum { SLICE_BYTES = 1 << 20 };

bool disk_write_out(struct disk *disk, int fd, uint64_t offset, uint64_t length)
{
    for (uint64_t at = offset; at + SLICE_BYTES < offset + length; at += SLICE_BYTES) {
        if (sync_file_range(fd, (off_t)at, SLICE_BYTES, SYNC_FILE_RANGE_WRITE_AND_WAIT) != 0)
            return false;
        disk->steps++;
    }
    return true;
}
