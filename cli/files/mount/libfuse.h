// libfuse 3, loaded on first use, so that only `mount` needs it.
#pragma once

#include "runtime/base/error.h"

#define FUSE_USE_VERSION 31
#include <fuse3/fuse_lowlevel.h>

// clang-format off
#define LIBFUSE_FUNCTIONS(X)                                                                       \
    X(session_destroy) X(session_mount) X(session_unmount) X(session_fd) X(session_exited)         \
    X(session_receive_buf) X(session_process_buf) X(set_signal_handlers) X(remove_signal_handlers) \
    X(opt_free_args) X(req_userdata) X(req_ctx) X(req_interrupted) X(add_direntry) \
    X(reply_err) X(reply_none) X(reply_entry) X(reply_attr) X(reply_readlink) X(reply_open)        \
    X(reply_buf)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define LIBFUSE_POINTER(name) __typeof__(fuse_##name) *name;

// libfuse.reply_err is fuse_reply_err, and so on, once libfuse_load has succeeded.
extern struct libfuse {
    LIBFUSE_FUNCTIONS(LIBFUSE_POINTER)
    // Spelled out, since newer headers have only a macro of this name.
    struct fuse_session *(*session_new)(struct fuse_args *arguments,
                                        const struct fuse_lowlevel_ops *operations,
                                        size_t operations_bytes, void *context);
} libfuse;

// It is never unloaded.
MUST_CHECK bool libfuse_load(struct error *error);
