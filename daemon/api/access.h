// Who may use the API: nobody's web page, and on TCP only the holder of the token.
#pragma once

#include "daemon/config/repository.h"
#include "daemon/http/server.h"

// All zeroes lets any program in.
struct api_access {
    bool is_loopback; // then a request for another host was sent here by a stranger's DNS
    char *token;      // or NULL
};

// Reads the repository's token, which is made on first use.
MUST_CHECK bool api_access_load_token(struct api_access *access,
                                      const struct repository *repository, struct error *error);
void api_access_fini(struct api_access *access);
// HTTP_OK, or HTTP_UNAUTHORIZED or HTTP_FORBIDDEN with the reason.
enum http_status api_access_check(const struct api_access *access,
                                  const struct server_request *request, const char **reason);
