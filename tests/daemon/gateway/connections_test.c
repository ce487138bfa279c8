// What happens past each bound on a gateway's connections.
#include "daemon/gateway/gateway.h"
#include "runtime/base/file.h"
#include "tests/daemon/fixture.h"
#include "tests/support/network_namespace.h"
#include "tests/support/samples.h"
#include "tests/support/sockets.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

static struct gateway *gateway;
static int clients[513];
static size_t client_count;

static void tear_down(void)
{
    while (client_count > 0)
        close(clients[--client_count]);
    if (gateway != NULL)
        gateway_close(gateway);
    node_fixture_leave();
}

TestSuite(gateway_connections, .init = node_fixture_enter, .fini = tear_down, .timeout = 60);

enum { TIMEOUT_MS = 600000 }; // longer than a test, since the library keeps real time

static void open_gateway(const char *address)
{
    struct error error;
    fixture_config.http = memory_copy_string(address);
    fixture_config.timeout_ms = TIMEOUT_MS;
    gateway = gateway_open(&fixture_core, &error);
    cr_assert_not_null(gateway, "%s", error.message);
}

// Each on a connection of its own.
static int send_request(int padding_bytes)
{
    const int fd = clients[client_count++] = socket_connected_to(
        multiaddr_of(
            sandbox_printf("/ip4/127.0.0.1/tcp/%s", strrchr(fixture_core.gateway_url, ':') + 1)),
        0);
    struct view rest = view_of_string(sandbox_printf(
        "GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: %0*d\r\n\r\n", padding_bytes, 0));
    while (rest.length > 0) {
        const ssize_t sent = send(fd, rest.data, rest.length, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            break;
        if (sent < 0)
            hosts_turn();
        else
            rest = view_of(rest.data + sent, rest.length - (size_t)sent);
    }
    return fd;
}

// Adds what has come to `text`. False once the gateway has closed the connection.
static bool receive(int fd, struct buffer *text)
{
    ssize_t length = 0;
    while ((length = recv(fd, buffer_reserve(text, KIB), KIB, MSG_DONTWAIT)) > 0)
        text->length += (size_t)length;
    return length < 0 && errno == EAGAIN;
}

static bool is_open(int fd)
{
    struct buffer text = { 0 };
    const bool open = receive(fd, &text);
    buffer_fini(&text);
    return open;
}

// The reply, or as much as came before the connection was closed.
static const char *await_reply(int fd)
{
    struct buffer text = { 0 };
    AWAIT(!receive(fd, &text) || strstr(buffer_string(&text), "\r\n\r\nok\n") != NULL);
    const char *reply = sandbox_printf("%s", buffer_string(&text));
    buffer_fini(&text);
    return reply;
}

static void add_served_clients(size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_contains(await_reply(send_request(1)), "200 OK");
    node_fixture_run_tasks();
}

static size_t count_open(void)
{
    node_fixture_run_tasks();
    size_t count = 0;
    for (size_t i = 0; i < client_count; i++)
        count += is_open(clients[i]);
    return count;
}

Test(gateway_connections, the_513th_waits_until_the_idle_ones_over_448_are_closed)
{
    struct rlimit files;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }), 0);
    open_gateway("127.0.0.1:0");
    add_served_clients(512);
    const int waiting = send_request(1);
    hosts_skip_time(750);
    node_fixture_run_tasks();
    cr_assert_lt(recv(waiting, &(char){ 0 }, 1, MSG_DONTWAIT), 0);
    cr_assert_eq(count_open(), 513);

    hosts_skip_time(250);
    assert_contains(await_reply(waiting), "200 OK");
    AWAIT(count_open() <= 448 + 1);
    cr_assert(!is_open(clients[63]) && is_open(clients[64]));
}

Test(gateway_connections, one_address_has_128_unless_the_gateway_is_on_loopback)
{
    network_namespace_enter();
    open_gateway("0.0.0.0:0");
    add_served_clients(128);
    cr_assert_str_empty(await_reply(send_request(1)));
    cr_assert_eq(count_open(), 128);
}

Test(gateway_connections, an_idle_one_lasts_for_twice_the_timeout)
{
    open_gateway("127.0.0.1:0");
    add_served_clients(1);
    hosts_skip_time(2 * TIMEOUT_MS - 250);
    cr_assert_eq(count_open(), 1);
    hosts_skip_time(250);
    AWAIT(count_open() == 0);
}

Test(gateway_connections, headers_stay_within_64_kib)
{
    open_gateway("127.0.0.1:0");
    assert_contains(await_reply(send_request(30 * KIB)), "200 OK");
    const char *refusal = await_reply(send_request(64 * KIB));
    cr_assert(refusal[0] == '\0' || strstr(refusal, "HTTP/1.1 431") == refusal, "%s", refusal);
}
