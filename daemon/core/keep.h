#pragma once

// Whether fetched blocks are stored: the "keep" argument of a fetch.
enum keep {
    KEEP_CACHED,  // fetched blocks go to the cache
    KEEP_NOTHING, // fetched file data is not stored; other blocks still are
    KEEP_CLAIMED, // every block stays until the command ends, for a pin that follows
};
