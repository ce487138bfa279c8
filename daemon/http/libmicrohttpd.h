// libmicrohttpd, loaded on first use: it brings GnuTLS, which would slow every command's start.
#pragma once

#include "runtime/base/error.h"

#include <microhttpd.h>

// clang-format off
#define MHD_FUNCTIONS(X)                                                                           \
    X(start_daemon) X(stop_daemon) X(get_daemon_info) X(run) X(get_timeout) X(add_connection)      \
    X(get_connection_info) X(lookup_connection_value) X(suspend_connection) X(resume_connection)   \
    X(create_response_from_buffer) X(create_response_from_callback) X(add_response_header)         \
    X(set_response_options) X(queue_response) X(destroy_response) X(get_connection_values)       \
    X(set_connection_option)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define MHD_POINTER(name) __typeof__(MHD_##name) *name;

// mhd.run is MHD_run, and so on, once mhd_load has succeeded.
extern struct mhd {
    MHD_FUNCTIONS(MHD_POINTER)
} mhd;

// It is never unloaded.
MUST_CHECK bool mhd_load(struct error *error);
