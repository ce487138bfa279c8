// The types of ordinary text. libmagic takes a millisecond over it, and knows neither HTML without
// its outer tags nor JSON that is cut short.
#pragma once

#include "runtime/base/bytes.h"

// NULL for what is left to libmagic: binary data, text that is not UTF-8, and text that starts as
// some format does. `is_cut` says that the file may go on.
const char *text_type_of(struct view sample, bool is_cut);
