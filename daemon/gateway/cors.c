#include "daemon/gateway/cors.h"

// The request headers are named, so that no page can send X-Forwarded-Host and have the browser
// cache one site's content under another's URL.
void cors_allow_any_origin(struct server_response *response)
{
    response_header(response, "Access-Control-Allow-Origin", "*");
    response_header(response, "Access-Control-Allow-Methods", GATEWAY_METHODS);
    response_header(response, "Access-Control-Allow-Headers",
                    "Accept, Cache-Control, Content-Type, If-Match, If-Modified-Since, "
                    "If-None-Match, If-Range, If-Unmodified-Since, Range, User-Agent, "
                    "X-Requested-With");
    response_header(response, "Access-Control-Expose-Headers",
                    "*, Content-Length, Content-Range, X-Chunked-Output, X-Ipfs-Path, "
                    "X-Ipfs-Roots, X-Stream-Output");
}
