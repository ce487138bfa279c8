#include "tests/support/dns_server.h"

#include "runtime/base/bytes.h"
#include "runtime/base/list.h"
#include "tests/support/sockets.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { HEADER_BYTES = 12, ANSWER_FLAGS = 0x8580, NO_SUCH_NAME = 3, CLASS_INTERNET = 1 };

struct record {
    struct link link;
    char *name;
    enum dns_record_type type;
    struct buffer data;
};

struct dns_server {
    int fd;
    char address[32];
    pthread_t thread;
    pthread_mutex_t lock;
    struct list records;
    unsigned queries, to_ignore;
    enum dns_record_type failing_type;
    int failure;
};

static bool take_name(struct view *input, struct buffer *name)
{
    uint64_t length = 0;
    struct view label;
    while (view_take_big_endian(input, 1, &length) && view_take(input, length, &label)) {
        if (length == 0)
            return true;
        buffer_printf(name, "%s%.*s", name->length > 0 ? "." : "", VIEW_PRINTF(label));
    }
    return false;
}

static void append_record(struct buffer *reply, const struct record *record)
{
    buffer_append_big_endian(reply, 2, 0xc000 | HEADER_BYTES); // the name in the question
    buffer_append_big_endian(reply, 2, record->type);
    buffer_append_big_endian(reply, 2, CLASS_INTERNET);
    buffer_append_big_endian(reply, 4, 60);
    buffer_append_big_endian(reply, 2, record->data.length);
    buffer_append(reply, buffer_view(&record->data));
}

static void answer(const struct dns_server *server, struct view query, struct buffer *reply)
{
    struct view header;
    struct view class;
    struct view rest = query;
    struct buffer name = { 0 };
    uint64_t type = 0;
    if (view_take(&rest, HEADER_BYTES, &header) && take_name(&rest, &name) &&
        view_take_big_endian(&rest, 2, &type) && view_take(&rest, 2, &class) &&
        (type != server->failing_type || server->failure >= 0)) {
        buffer_append(reply, view_of(query.data, query.length - rest.length));
        uint16_t flags = ANSWER_FLAGS | NO_SUCH_NAME;
        uint16_t count = 0;
        LIST_EACH (struct record, record, &server->records, link) {
            if (strcasecmp(record->name, buffer_string(&name)) != 0)
                continue;
            flags = ANSWER_FLAGS;
            if (record->type == type) {
                append_record(reply, record);
                count++;
            }
        }
        if (type == server->failing_type)
            flags = (uint16_t)(ANSWER_FLAGS | server->failure);
        const uint16_t after_id[] = { htons(flags), htons(1), htons(count), 0, 0 };
        memcpy(reply->data + 2, after_id, sizeof after_id);
    }
    buffer_fini(&name);
}

static void *serve(void *context)
{
    struct dns_server *server = context;
    for (;;) {
        uint8_t query[512];
        struct sockaddr_in from;
        socklen_t from_length = sizeof from;
        const ssize_t length =
            recvfrom(server->fd, query, sizeof query, 0, (struct sockaddr *)&from, &from_length);
        if (length <= 0)
            return NULL;
        struct buffer reply = { 0 };
        pthread_mutex_lock(&server->lock);
        server->queries++;
        if (server->to_ignore > 0)
            server->to_ignore--;
        else
            answer(server, view_of(query, (size_t)length), &reply);
        pthread_mutex_unlock(&server->lock);
        if (reply.length > 0)
            sendto(server->fd, reply.data, reply.length, 0, (struct sockaddr *)&from, from_length);
        buffer_fini(&reply);
    }
}

struct dns_server *dns_server_start(void)
{
    return dns_server_start_on(0);
}

struct dns_server *dns_server_start_on(unsigned short port)
{
    struct dns_server *server = NEW(struct dns_server);
    server->fd = socket_bound_to(SOCK_DGRAM, "127.0.0.1", &port);
    snprintf(server->address, sizeof server->address, "127.0.0.1:%u", port);
    pthread_mutex_init(&server->lock, NULL);
    cr_assert_eq(pthread_create(&server->thread, NULL, serve, server), 0);
    return server;
}

void dns_server_stop(struct dns_server *server)
{
    shutdown(server->fd, SHUT_RD); // ends the wait in recvfrom
    pthread_join(server->thread, NULL);
    close(server->fd);
    LIST_EACH (struct record, record, &server->records, link) {
        buffer_fini(&record->data);
        free(record->name);
        free(record);
    }
    free(server);
}

const char *dns_server_address(const struct dns_server *server)
{
    return server->address;
}

void dns_server_add(struct dns_server *server, const char *name, enum dns_record_type type,
                    const char *value)
{
    struct record *record = NEW(struct record);
    record->name = memory_copy_string(name);
    record->type = type;
    if (type == DNS_RECORD_TXT) {
        for (size_t length = 0; *value != '\0'; value += length) {
            length = strnlen(value, UINT8_MAX);
            buffer_append_byte(&record->data, (uint8_t)length);
            buffer_append(&record->data, view_of(value, length));
        }
    } else {
        uint8_t ip[16];
        cr_assert_eq(inet_pton(type == DNS_RECORD_A ? AF_INET : AF_INET6, value, ip), 1);
        buffer_append(&record->data, view_of(ip, type == DNS_RECORD_A ? 4 : 16));
    }
    pthread_mutex_lock(&server->lock);
    list_append(&server->records, &record->link);
    pthread_mutex_unlock(&server->lock);
}

void dns_server_ignore(struct dns_server *server, unsigned count)
{
    pthread_mutex_lock(&server->lock);
    server->to_ignore = count;
    pthread_mutex_unlock(&server->lock);
}

void dns_server_fail(struct dns_server *server, enum dns_record_type type, int code)
{
    pthread_mutex_lock(&server->lock);
    server->failing_type = type;
    server->failure = code;
    pthread_mutex_unlock(&server->lock);
}

unsigned dns_server_query_count(struct dns_server *server)
{
    pthread_mutex_lock(&server->lock);
    const unsigned count = server->queries;
    pthread_mutex_unlock(&server->lock);
    return count;
}
