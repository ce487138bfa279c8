// "refer": stores where leaves lie in the command's files. With "output_of", the root that they
// belong to, they are cache, and a file that the node cannot see is passed over; without, they go
// into the command's claim, and such a file is an error. For a session's call alone.
#pragma once

#include "daemon/operations/call.h"

// Both have "user". "see_file" only makes the check of seen_file.h: its record is a path, and it
// has "device" and "inode".
extern const struct operation operation_refer, operation_see_file;
