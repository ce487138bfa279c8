#include "exchange/http/hop.h"

#include "runtime/base/text.h"
#include "runtime/net/proxy.h"

#include <blockfetch_version.h>
#include <ctype.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <uv.h>

enum {
    CONNECT_TIMEOUT_MS = 10 * 1000,
    // A server's system answers probes however slow the link or the server is.
    PROBE_AFTER_S = 3,
    PROBE_EVERY_S = 1,
    UNANSWERED_TIMEOUT_MS = 9 * 1000,
    RECEIVE_BUFFER_BYTES = 64 << 10,
    // Of an error or a redirect. It is read so that the connection can be reused, but no further.
    DROPPED_BODY_MAX_BYTES = 64 << 10,
    COMPRESSION_SLACK_BYTES = 64 << 10, // what does not shrink grows a little
    RETRY_AFTER_MAX_S = 60 * 60,
};

static bool parse_url(struct hop *hop, const char *url)
{
    char *scheme = NULL;
    hop->url = memory_require(libcurl.url());
    const bool parsed =
        libcurl.url_set(hop->url, CURLUPART_URL, url, 0) == CURLUE_OK &&
        libcurl.url_get(hop->url, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
        (strcmp(scheme, "https") == 0 || strcmp(scheme, "http") == 0) &&
        libcurl.url_get(hop->url, CURLUPART_HOST, &hop->url_host, 0) == CURLUE_OK &&
        libcurl.url_get(hop->url, CURLUPART_PORT, &hop->port, CURLU_DEFAULT_PORT) == CURLUE_OK;
    hop->is_https = parsed && strcmp(scheme, "https") == 0;
    libcurl.free(scheme);
    if (parsed) {
        const char *name = hop->url_host + (hop->url_host[0] == '[');
        hop->host = memory_printf("%.*s", (int)strcspn(name, "]"), name);
    }
    return parsed;
}

bool hop_aim(struct hop *hop, const char *url, const struct hop *previous, struct error *error)
{
    hop->response.content_type = hop->content_type;
    if (!parse_url(hop, url))
        return FAIL(error, STATUS_INVALID, "not an http or https URL");
    hop->proxy = proxy_for(hop->options->proxies, hop->is_https, hop->host);
    if (hop->proxy == NULL && (previous == NULL || (previous->connect_ip != NULL &&
                                                    strcasecmp(previous->host, hop->host) == 0)))
        hop->connect_ip = hop->options->connect_ip;
    if (previous == NULL)
        return true;
    hop->response.reached = true;
    if (previous->is_https && !hop->is_https)
        return FAIL(error, STATUS_INVALID, "it leads from https to http");
    // Behind a proxy we cannot tell where the server was, so it is trusted with itself alone.
    const bool narrows = previous->proxy == NULL ? previous->server_is_public
                                                 : strcasecmp(previous->host, hop->host) != 0;
    hop->reach = narrows ? REACH_PUBLIC_ONLY : previous->reach;
    return true;
}

// These two kinds of proxy are given an address, which libcurl would ask the system for.
static bool connects_by_address(const struct hop *hop)
{
    const char *proxy = hop->proxy;
    return proxy == NULL || text_starts_with(view_of_string(proxy), "socks4://") ||
           text_starts_with(view_of_string(proxy), "socks5://");
}

bool hop_needs_addresses(const struct hop *hop)
{
    return hop->connect_ip == NULL && (connects_by_address(hop) || hop->reach != REACH_ANYWHERE);
}

// What the address is the answer for. A provider's record is no answer from DNS.
static const char *dns_name_of(const struct hop *hop)
{
    return hop->connect_ip != NULL ? hop->connect_ip : hop->host;
}

static bool admit(struct hop *hop, const struct sockaddr *address)
{
    if (reach_allows_named(hop->reach, dns_name_of(hop), address))
        return true;
    uv_ip_name(address, hop->refused_ip, sizeof hop->refused_ip);
    return false;
}

static bool fail_refused(const struct hop *hop, struct error *error)
{
    return FAIL(error, STATUS_INVALID, "refused to connect to %s, which is not a public address",
                hop->refused_ip);
}

// The kernel then fails a connection that a change of address or an outage has cut off, also an
// idle one, which would hold up the next request. A proxy's Unix socket refuses these, harmlessly.
static void notice_if_cut_off(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ PROBE_AFTER_S }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ PROBE_EVERY_S }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ UNANSWERED_TIMEOUT_MS }, sizeof(int));
}

// Before each new connection. After a refusal libcurl goes on to the next address.
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
    (void)purpose;
    struct hop *hop = context;
    if (hop->proxy == NULL && !admit(hop, &to->addr))
        return CURL_SOCKET_BAD;
    hop->opened_socket = true;
    const int fd = socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    if (fd >= 0)
        notice_if_cut_off(fd);
    return fd;
}

// Before each request, whose connection may have been made for one with a wider reach.
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static int check_connection(void *context, char *ip, char *local_ip, int port, int local_port)
{
    (void)local_ip, (void)local_port;
    struct hop *hop = context;
    if (hop->proxy == NULL) { // a proxy may be a Unix socket, which has no IP
        struct sockaddr_storage server = { 0 };
        if ((uv_ip4_addr(ip, port, (struct sockaddr_in *)&server) != 0 &&
             uv_ip6_addr(ip, port, (struct sockaddr_in6 *)&server) != 0) ||
            !admit(hop, (struct sockaddr *)&server))
            return CURL_PREREQFUNC_ABORT;
        hop->server_is_public =
            ip_scope_of_named(dns_name_of(hop), (struct sockaddr *)&server) == IP_PUBLIC;
    }
    hop->refused_ip[0] = '\0';
    hop->response.reached = true;
    return CURL_PREREQFUNC_OK;
}

static void read_headers(struct hop *hop)
{
    long status = 0;
    long version = 0;
    curl_off_t length = 0;
    curl_off_t retry_after_s = 0;
    const char *type = NULL;
    libcurl.easy_getinfo(hop->easy, CURLINFO_RESPONSE_CODE, &status);
    libcurl.easy_getinfo(hop->easy, CURLINFO_HTTP_VERSION, &version);
    libcurl.easy_getinfo(hop->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    libcurl.easy_getinfo(hop->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    libcurl.easy_getinfo(hop->easy, CURLINFO_CONTENT_TYPE, &type);

    hop->response.status = (unsigned)status;
    hop->response.multiplexed = version >= CURL_HTTP_VERSION_2_0;
    hop->response.content_length = (uint64_t)MAX(length, 0);
    hop->response.retry_after_ms = (uint64_t)MIN(MAX(retry_after_s, 0), RETRY_AFTER_MAX_S) * 1000;
    const size_t type_length = type == NULL ? 0 : strcspn(type, "; \t");
    for (size_t i = 0; i < type_length && i + 1 < sizeof hop->content_type; i++)
        hop->content_type[i] = (char)tolower((unsigned char)type[i]);
}

static bool is_over_bound(const struct hop *hop)
{
    if (hop->response.status != HTTP_OK)
        return hop->body_bytes > DROPPED_BODY_MAX_BYTES;
    return MAX(hop->body_bytes, hop->response.content_length) > hop->options->max_body_bytes;
}

static size_t receive(const char *data, size_t size, size_t count, void *context)
{
    struct hop *hop = context;
    const size_t length = size * count;
    if (hop->body_bytes == 0)
        read_headers(hop);
    const size_t kept_bytes = sizeof hop->response.error_start - 1;
    if (hop->response.status != HTTP_OK && hop->body_bytes < kept_bytes)
        memcpy(hop->response.error_start + hop->body_bytes, data,
               MIN(length, kept_bytes - hop->body_bytes));
    hop->body_bytes += length;
    if (is_over_bound(hop))
        return 0;
    const bool is_wanted = hop->response.status == HTTP_OK && length > 0;
    return !is_wanted || hop->body(hop, view_of(data, length)) ? length : 0;
}

// libcurl decodes whatever it can, also what was not offered. Brotli fills 16 MiB before it gives a
// byte, and so does not meet our bound in time; nor does the inner of two encodings.
static size_t check_header(const char *data, size_t size, size_t count, void *context)
{
    static const char name[] = "content-encoding:";
    struct hop *hop = context;
    const size_t length = size * count;
    if (!text_starts_with(view_of(data, length), name))
        return length;
    const struct view value = text_trim(view_of(data + strlen(name), length - strlen(name)));
    if (value.length == 0 || text_is_word(value, "identity"))
        return length;
    if (hop->is_compressed || !(text_is_word(value, "gzip") || text_is_word(value, "x-gzip") ||
                                text_is_word(value, "zstd")))
        hop->refused_encoding = "is compressed in a way that was not offered";
    hop->is_compressed = true;
    return hop->refused_encoding == NULL ? length : 0;
}

// Compressed data can go on for ever and give nothing.
static int check_progress(void *context, curl_off_t total, curl_off_t received, curl_off_t to_send,
                          curl_off_t sent)
{
    (void)total, (void)to_send, (void)sent;
    struct hop *hop = context;
    if (hop->is_compressed &&
        (uint64_t)received > hop->options->max_body_bytes + COMPRESSION_SLACK_BYTES)
        hop->refused_encoding = "is larger compressed than it may be in full";
    return hop->refused_encoding != NULL;
}

// Frees the line.
static void add_line(struct curl_slist **list, char *line)
{
    *list = memory_require(libcurl.slist_append(*list, line));
    free(line);
}

// An entry for libcurl's own cache of names; with '+' it expires.
static void list_addresses(struct hop *hop, const struct dns_answer *answer)
{
    struct buffer line = { 0 };
    buffer_printf(&line, "+%s:%s", hop->url_host, hop->port);
    for (size_t i = 0; i < answer->address_count; i++) {
        char ip[INET6_ADDRSTRLEN];
        uv_ip_name((const struct sockaddr *)&answer->addresses[i], ip, sizeof ip);
        buffer_printf(&line, answer->addresses[i].ss_family == AF_INET6 ? "%c[%s]" : "%c%s",
                      i == 0 ? ':' : ',', ip);
    }
    add_line(&hop->addresses, memory_copy_string(buffer_string(&line)));
    buffer_fini(&line);
}

static bool use_addresses(struct hop *hop, const struct dns_answer *answer, struct error *error)
{
    if (hop->proxy != NULL) {
        // The proxy may pick any of them. A name that only it can resolve is left to it.
        for (size_t i = 0; i < answer->address_count; i++)
            if (!admit(hop, (const struct sockaddr *)&answer->addresses[i]))
                return fail_refused(hop, error);
    }
    if (!connects_by_address(hop))
        return true;
    if (answer->error != NULL) {
        *error = *answer->error;
        return false;
    }
    if (hop->url_host[0] != '[')
        list_addresses(hop, answer);
    return true;
}

// libcurl copies a text, which can fail, and would then go on with its default.
static bool set_text(CURL *easy, CURLoption option, const char *text, struct error *error)
{
    const CURLcode code = libcurl.easy_setopt(easy, option, text);
    return code == CURLE_OK || text == NULL || // a build may lack an option that we only clear
           FAIL(error, STATUS_FAILED, "libcurl: %s", libcurl.easy_strerror(code));
}

static bool trust_roots(CURL *easy, CURLoption file_option, CURLoption directory_option,
                        struct error *error)
{
    const char *file = getenv("SSL_CERT_FILE");
    const char *directory = getenv("SSL_CERT_DIR");
    if (file != NULL && file[0] != '\0' && !set_text(easy, file_option, file, error))
        return false;
    // Also to clear the default: with a directory, libcurl reads all the roots for each connection.
    return set_text(easy, directory_option,
                    directory != NULL && directory[0] != '\0' ? directory : NULL, error);
}

bool hop_prepare(struct hop *hop, const struct dns_answer *answer, struct error *error)
{
    if (answer != NULL && !use_addresses(hop, answer, error))
        return false;
    const struct http_options *options = hop->options;
    const char *ip = hop->connect_ip;
    add_line(&hop->headers, memory_printf("Accept: %s", options->accept));
    if (ip != NULL)
        add_line(&hop->connect_to,
                 memory_printf(strchr(ip, ':') != NULL ? "::[%s]:" : "::%s:", ip));

    CURL *easy = hop->easy = memory_require(libcurl.easy_init());
    if (options->put_type != NULL) {
        add_line(&hop->headers, memory_printf("Content-Type: %s", options->put_type));
        libcurl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)options->put_body.length);
        libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, options->put_body.data);
        if (!set_text(easy, CURLOPT_CUSTOMREQUEST, "PUT", error))
            return false;
    }
    libcurl.easy_setopt(easy, CURLOPT_CONNECT_TO, hop->connect_to);
    libcurl.easy_setopt(easy, CURLOPT_CURLU, hop->url);
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, hop->headers);
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "blockfetch/" BLOCKFETCH_VERSION);
    libcurl.easy_setopt(easy, CURLOPT_RESOLVE, hop->addresses);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    // Or else ending a transfer waits for the thread that looks up the proxy's name. That thread
    // is detached, and cleans up when the lookup returns.
    libcurl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    libcurl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    libcurl.easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES);
    // A burst of requests waits to see whether the first connection turns out to be HTTP/2.
    libcurl.easy_setopt(easy, CURLOPT_PIPEWAIT, (long)hop->is_https);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, hop->curl_message);
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, hop);
    libcurl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, check_header);
    libcurl.easy_setopt(easy, CURLOPT_HEADERDATA, hop);
    libcurl.easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, check_progress);
    libcurl.easy_setopt(easy, CURLOPT_XFERINFODATA, hop);
    libcurl.easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    libcurl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    libcurl.easy_setopt(easy, CURLOPT_OPENSOCKETDATA, hop);
    libcurl.easy_setopt(easy, CURLOPT_PREREQDATA, hop);
    if (libcurl.easy_setopt(easy, CURLOPT_PREREQFUNCTION, check_connection) != CURLE_OK)
        return FAIL(error, STATUS_FAILED, "HTTP needs libcurl 7.80 or later");
    const bool has_zstd =
        (libcurl.version_info(CURLVERSION_NOW)->features & CURL_VERSION_ZSTD) != 0;
    return set_text(easy, CURLOPT_ACCEPT_ENCODING, has_zstd ? "zstd, gzip" : "gzip", error) &&
           set_text(easy, CURLOPT_PROXY, hop->proxy == NULL ? "" : hop->proxy, error) &&
           set_text(easy, CURLOPT_NOPROXY, "", error) &&
           trust_roots(easy, CURLOPT_CAINFO, CURLOPT_CAPATH, error) &&
           trust_roots(easy, CURLOPT_PROXY_CAINFO, CURLOPT_PROXY_CAPATH, error);
}

static const char *curl_reason(const struct hop *hop, CURLcode code)
{
    // libcurl quotes the whole of a proxy's URL that it cannot use, with any password.
    if (hop->proxy != NULL && strstr(hop->curl_message, "Unsupported proxy") != NULL)
        return "its URL is malformed, or has a scheme that libcurl lacks";
    return hop->curl_message[0] != '\0' ? hop->curl_message : libcurl.easy_strerror(code);
}

static bool fail_transfer(const struct hop *hop, CURLcode code, struct error *error)
{
    if (hop->refused_ip[0] != '\0' && (!hop->opened_socket || code == CURLE_ABORTED_BY_CALLBACK))
        return fail_refused(hop, error);
    error_set(error, STATUS_NOT_FOUND, "%s", curl_reason(hop, code));
    if (hop->response.status != 0)
        error_prefix(error, "the answer was cut short");
    else if (hop->proxy != NULL)
        error_prefix(error, "through the proxy");
    return false;
}

bool hop_conclude(struct hop *hop, CURLcode code, const char **redirect, struct error *error)
{
    *redirect = NULL;
    read_headers(hop);
    if (hop->refused_encoding != NULL)
        return hop->response.status != HTTP_OK ||
               FAIL(error, STATUS_INVALID, "the answer %s", hop->refused_encoding);
    if (is_over_bound(hop))
        return hop->response.status != HTTP_OK ||
               FAIL(error, STATUS_INVALID, "the answer is larger than %s",
                    text_of_size(hop->options->max_body_bytes).text);
    if (code != CURLE_OK)
        return fail_transfer(hop, code, error);
    if (hop->response.status / 100 == 3)
        libcurl.easy_getinfo(hop->easy, CURLINFO_REDIRECT_URL, redirect);
    return true;
}

void hop_fini(struct hop *hop)
{
    if (hop->url == NULL)
        return;
    libcurl.easy_cleanup(hop->easy);
    libcurl.slist_free_all(hop->headers);
    libcurl.slist_free_all(hop->addresses);
    libcurl.slist_free_all(hop->connect_to);
    libcurl.free(hop->url_host);
    libcurl.free(hop->port);
    libcurl.url_cleanup(hop->url);
    free(hop->host);
}
