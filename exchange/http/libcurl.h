// libcurl, loaded on first use: it brings some 30 libraries, which most commands never need.
#pragma once

#include "runtime/base/error.h"

#include <curl/curl.h>

// clang-format off
#define LIBCURL_FUNCTIONS(X) \
    X(global_init) X(version_info) X(free) X(slist_append) X(slist_free_all) \
    X(url) X(url_set) X(url_get) X(url_cleanup) \
    X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(multi_init) X(multi_setopt) X(multi_add_handle) X(multi_remove_handle) \
    X(multi_socket_action) X(multi_info_read) X(multi_strerror) X(multi_cleanup)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define LIBCURL_POINTER(name) __typeof__(curl_##name) *name;

// libcurl.easy_init is curl_easy_init, and so on, once libcurl_load has succeeded.
extern struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_POINTER)
} libcurl;

// For the loop's thread. It is never unloaded.
MUST_CHECK bool libcurl_load(struct error *error);
