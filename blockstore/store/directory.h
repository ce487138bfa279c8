// The store's directory within a repository, and its format version.
#pragma once

#include "runtime/base/error.h"

#define STORE_INDEX_PATH "%s/store/index"
#define STORE_SEGMENTS_PATH "%s/store/segments"

// Creates it if it is absent, whole or not at all. Refuses a format other than ours.
MUST_CHECK bool store_directory_prepare(const char *repository, struct error *error);
