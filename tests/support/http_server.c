#include "tests/support/http_server.h"

#include "runtime/base/list.h"
#include "tests/support/sockets.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

struct http_server {
    struct http_server_options options;
    int fd;
    unsigned port;
    char *url;
    SSL_CTX *tls;
    pthread_t acceptor;
    pthread_mutex_t script_lock;
    struct list clients;
    atomic_uint requests, connections;
};

struct served_client {
    struct link link;
    struct http_server *server;
    int fd;
    pthread_t thread;
};

void http_reply(struct http_call *call, unsigned status, const char *headers, struct view body)
{
    buffer_printf(&call->reply, "HTTP/1.1 %u Scripted\r\nContent-Length: %zu\r\n%s\r\n", status,
                  body.length, headers);
    buffer_append(&call->reply, body);
}

static bool serve_request(struct http_server *server, BIO *stream)
{
    char head[4096] = "";
    size_t length = 0, body_bytes = 0;
    const char *body = NULL;
    while (body == NULL || body + body_bytes > head + length) {
        const int count = BIO_read(stream, head + length, (int)(sizeof head - 1 - length));
        if (count <= 0)
            return false;
        length += (size_t)count;
        const char *end = strstr(head, "\r\n\r\n"), *field = strcasestr(head, "\nContent-Length:");
        body = end != NULL ? end + 4 : NULL;
        body_bytes = field != NULL ? strtoul(strchr(field, ':') + 1, NULL, 10) : 0;
    }
    char target[sizeof head] = "";
    sscanf(head, "%*s %4095s", target);
    pthread_mutex_lock(&server->script_lock);
    struct http_call call = { .head = head,
                              .target = target,
                              .body = view_of(body, body_bytes),
                              .number = ++server->requests };
    server->options.script(server->options.context, &call);
    pthread_mutex_unlock(&server->script_lock);
    BIO_write(stream, call.reply.data, (int)call.reply.length);
    buffer_fini(&call.reply);
    return !call.hang_up;
}

static void *serve_client(void *context)
{
    const struct served_client *client = context;
    BIO *stream = BIO_new_socket(client->fd, BIO_NOCLOSE);
    if (client->server->tls != NULL)
        stream = BIO_push(BIO_new_ssl(client->server->tls, 0), stream);
    while (serve_request(client->server, stream)) {
    }
    BIO_free_all(stream);
    shutdown(client->fd, SHUT_RDWR);
    return NULL;
}

static void *accept_clients(void *context)
{
    struct http_server *server = context;
    for (int fd; (fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct served_client *client = NEW(struct served_client);
        *client = (struct served_client){ .server = server, .fd = fd };
        server->connections++;
        list_append(&server->clients, &client->link);
        pthread_create(&client->thread, NULL, serve_client, client);
    }
    return NULL;
}

void http_write_certificate(const char *path, const char *host)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)host, -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    cr_assert_gt(X509_sign(certificate, key, EVP_sha256()), 0);

    BIO *file = BIO_new_file(path, "w");
    cr_assert(file != NULL && PEM_write_bio_X509(file, certificate) == 1 &&
              PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) == 1);
    BIO_free(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static SSL_CTX *self_signed_context(const char *path, const char *host)
{
    http_write_certificate(path, host);
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    cr_assert(SSL_CTX_use_certificate_file(tls, path, SSL_FILETYPE_PEM) == 1 &&
              SSL_CTX_use_PrivateKey_file(tls, path, SSL_FILETYPE_PEM) == 1);
    return tls;
}

struct http_server *http_server_start(struct http_server_options options)
{
    signal(SIGPIPE, SIG_IGN);
    struct http_server *server = NEW(struct http_server);
    server->options = options;
    const char *ip = options.ip != NULL ? options.ip : "127.0.0.1";
    uint16_t port = options.port;
    server->fd = socket_bound_to(SOCK_STREAM, ip, &port);
    server->port = port;
    cr_assert_eq(listen(server->fd, SOMAXCONN), 0);
    const char *name = options.name != NULL ? options.name : "secure.test";
    if (options.certificate_path != NULL)
        server->tls = self_signed_context(options.certificate_path, name);
    server->url = server->tls != NULL ? memory_printf("https://%s:%u", name, server->port)
                                      : memory_printf("http://%s:%u", ip, server->port);
    pthread_mutex_init(&server->script_lock, NULL);
    cr_assert_eq(pthread_create(&server->acceptor, NULL, accept_clients, server), 0);
    return server;
}

void http_server_stop(struct http_server *server)
{
    shutdown(server->fd, SHUT_RDWR);
    pthread_join(server->acceptor, NULL);
    close(server->fd);
    LIST_EACH (struct served_client, client, &server->clients, link) {
        shutdown(client->fd, SHUT_RDWR);
        pthread_join(client->thread, NULL);
        close(client->fd);
        free(client);
    }
    SSL_CTX_free(server->tls);
    free(server->url);
    free(server);
}

const char *http_server_url(const struct http_server *server)
{
    return server->url;
}

unsigned http_server_port(const struct http_server *server)
{
    return server->port;
}

unsigned http_server_requests(const struct http_server *server)
{
    return server->requests;
}

unsigned http_server_connections(const struct http_server *server)
{
    return server->connections;
}
