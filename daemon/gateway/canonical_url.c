#include "daemon/gateway/canonical_url.h"

#include "runtime/base/text.h"

#include <string.h>

static void append_rest(const struct query *query, bool needs_slash, struct buffer *url)
{
    query_append_steps(query, url);
    if (needs_slash && query->ref.path.count == 0 && !query->ends_in_slash)
        buffer_append_byte(url, '/');
    buffer_append(url, view_of_string(query->arguments));
}

static bool append_site_url(const struct server_request *request, const struct query *query,
                            struct buffer *url)
{
    // Behind a reverse proxy, this says what the browser asked for.
    const char *scheme = request_header(request, "X-Forwarded-Proto");
    buffer_printf(url, "%s://",
                  scheme != NULL && strcasecmp(scheme, "https") == 0 ? "https" : "http");
    if (!origin_append_label(&query->ref, url))
        return false;
    buffer_printf(url, ".%s.%s", query->ref.name == NULL ? "ipfs" : "ipns", query->origin.domain);
    append_rest(query, true, url);
    return true;
}

static bool has_key_in_other_form(const struct query *query, struct buffer *url)
{
    buffer_printf(url, "/ipns/");
    const size_t start = url->length;
    return query->ref.name != NULL && origin_append_key(query->ref.name, url) &&
           strcmp(buffer_string(url) + start, query->ref.name) != 0;
}

// Only browsers are sent to subdomains of localhost, which many programs cannot resolve. Formats
// that are for programs need no origin, and are served where they are asked for.
bool redirect_to_canonical_url(struct server_request *request, const struct query *query)
{
    const struct web_origin *origin = &query->origin;
    struct server_response *response = &request->response;
    if (query->format != FORMAT_DEFAULT || origin->kind == ORIGIN_DNSLINK)
        return false;
    struct buffer key_url = { 0 };
    struct buffer site_url = { 0 };
    const bool has_other_key = has_key_in_other_form(query, &key_url);
    const bool moves_to_site =
        origin->kind == ORIGIN_SUBDOMAIN
            ? has_other_key
            : origin->domain != NULL && (origin->is_configured || query->accepts_html);
    if (moves_to_site && append_site_url(request, query, &site_url)) {
        response_redirect(response, buffer_string(&site_url));
    } else if (moves_to_site && origin->is_configured) {
        response_message(response, HTTP_BAD_REQUEST, "%s: " LABEL_TOO_LONG, query->root);
    } else if (has_other_key) {
        append_rest(query, false, &key_url);
        response_redirect(response, buffer_string(&key_url));
        response->status = HTTP_FOUND;
    }
    buffer_fini(&key_url);
    buffer_fini(&site_url);
    return response->status != HTTP_UNDECIDED;
}

void redirect_to_uri(struct server_response *response, const char *uri)
{
    const struct view text = view_of_string(uri);
    const char *tail = uri + strcspn(uri, "?#");
    struct query query = { .ends_in_slash = tail > uri && tail[-1] == '/' };
    struct error error;
    if (!text_starts_with(text, "ipfs://") && !text_starts_with(text, "ipns://")) {
        response_message(response, HTTP_BAD_REQUEST, "uri=%s is not ipfs:// or ipns://", uri);
    } else if (!ref_parse(uri, &query.ref, &error)) {
        response_message(response, HTTP_BAD_REQUEST, "uri: %s", error.message);
    } else {
        struct buffer url = { 0 };
        query.root = query_root_of(&query.ref);
        query_append_path(&query, &url);
        append_url_text(&url, view_of_string(tail));
        response_redirect(response, buffer_string(&url));
        buffer_fini(&url);
    }
    query_fini(&query);
}
