// An HTTP response, as it is handed to the server.
#pragma once

#include "blockstore/ipld/walker.h"

enum http_status {
    HTTP_UNDECIDED = 0,
    HTTP_OK = 200,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_MOVED_PERMANENTLY = 301,
    HTTP_NOT_MODIFIED = 304,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_NOT_ACCEPTABLE = 406,
    HTTP_PRECONDITION_FAILED = 412,
    HTTP_URI_TOO_LONG = 414,
    HTTP_RANGE_NOT_SATISFIABLE = 416,
    HTTP_UNPROCESSABLE_CONTENT = 422,
    HTTP_INTERNAL_ERROR = 500,
    HTTP_NOT_IMPLEMENTED = 501,
    HTTP_GATEWAY_TIMEOUT = 504,
};

// Bytes that are made only as fast as the client takes them.
struct body {
    // A piece may be empty, and is valid until the next call.
    enum walk_step (*next)(struct body *body, struct view *piece, struct error *error);
    void (*free)(struct body *body);
};

#define REPLY_SIZE_UNKNOWN UINT64_MAX

// All zeroes is a reply not yet begun.
struct http_reply {
    enum http_status status;
    struct buffer headers; // names and values in turn, each ended by a NUL
    uint64_t size;         // of the content, even if that is not sent
    struct view start;     // of the content; borrowed from `text`, `body` or the handler
    struct body *body;     // the rest of it, or NULL
    struct buffer text;
};

void reply_fini(struct http_reply *reply);
void reply_header(struct http_reply *reply, const char *name, const char *value);
PRINTF_LIKE(3)
void reply_header_printf(struct http_reply *reply, const char *name, const char *format, ...);
// `disposition` is "inline" or "attachment".
void reply_file_name(struct http_reply *reply, const char *disposition, const char *name);

// Makes `text` the whole content.
void reply_use_text(struct http_reply *reply, enum http_status status, const char *content_type);
// These two drop all that the reply held. The message is escaped, and sent as a line of text.
PRINTF_LIKE(3)
void reply_message(struct http_reply *reply, enum http_status status, const char *format, ...);
void reply_redirect(struct http_reply *reply, const char *location);

// Appends `raw` in a form that is safe in any part of a URL, a header or an HTML attribute.
void percent_encode(struct buffer *out, struct view raw);
