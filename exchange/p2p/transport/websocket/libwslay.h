// wslay's frame layer, loaded on first use so that commands start without it.
#pragma once

#include "runtime/base/error.h"

#include <wslay/wslay.h>

#define LIBWSLAY_FUNCTIONS(X) X(context_init) X(context_free) X(send) X(recv)
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define LIBWSLAY_POINTER(name) __typeof__(wslay_frame_##name) *name;

// libwslay.send is wslay_frame_send, and so on, once libwslay_load has succeeded.
extern struct libwslay {
    LIBWSLAY_FUNCTIONS(LIBWSLAY_POINTER)
} libwslay;

MUST_CHECK bool libwslay_load(struct error *error);
