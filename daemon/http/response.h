// An HTTP response, as it is handed to the server.
#pragma once

#include "blockstore/unixfs/streams.h"
#include "runtime/base/percent.h"
#include "runtime/net/http_status.h"

#define RESPONSE_SIZE_UNKNOWN UINT64_MAX

// All zeroes is a response not yet begun.
struct server_response {
    enum http_status status;
    struct buffer headers;    // names and values in turn, each ended by a NUL
    uint64_t size;            // of the content, even if that is not sent
    struct view start;        // of the content; borrowed from `text`, `body` or the handler
    struct byte_stream *body; // the rest of it, or NULL
    struct buffer text;
};

void response_fini(struct server_response *response);
void response_header(struct server_response *response, const char *name, const char *value);
PRINTF_LIKE(3)
void response_header_printf(struct server_response *response, const char *name, const char *format,
                            ...);
// `disposition` is "inline" or "attachment".
void response_file_name(struct server_response *response, const char *disposition,
                        const char *name);

// Makes `text` the whole content.
void response_use_text(struct server_response *response, enum http_status status,
                       const char *content_type);
// These two drop all that the response held. The message is escaped, and sent as a line of text.
PRINTF_LIKE(3)
void response_message(struct server_response *response, enum http_status status, const char *format,
                      ...);
void response_redirect(struct server_response *response, const char *location);
