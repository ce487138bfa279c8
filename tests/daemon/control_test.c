// Requests that no command of ours would send, over a daemon's control socket.
#include "daemon/config/repository.h"
#include "daemon/control/wire.h"
#include "tests/support/nodes.h"

#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <unistd.h>

#define DONE "{\"result\": {}}"

static struct repository repository;
static uint64_t client;
static int control_socket;
static int sequence; // of the last request
static struct buffer records;

static struct test_node join_daemon(const char *options)
{
    const struct test_node daemon = blockfetch_start("repo", options);
    struct error error;
    cr_assert(repository_open(&repository, "repo", &error));
    client = repository_try_join(&repository);
    control_socket = nn_socket(AF_SP, NN_REQ);
    cr_assert_geq(nn_connect(control_socket, repository_control_address(&repository).text), 0);
    return daemon;
}

static void tear_down(void)
{
    buffer_fini(&records);
    nn_close(control_socket);
    sandbox_leave();
}

TestSuite(control, .init = sandbox_enter, .fini = tear_down, .timeout = 120);

static const char *exchange(struct view request)
{
    cr_assert_geq(nn_send(control_socket, request.data, request.length, 0), 0);
    void *received = NULL;
    const int length = nn_recv(control_socket, &received, NN_MSG, 0);
    cr_assert_geq(length, 0);
    struct message reply;
    struct error error;
    cr_assert(message_decode(received, (size_t)length, &reply, &error));
    json_object_del(reply.header, "shared_at");
    char *text = json_dumps(reply.header, 0);
    const char *kept = sandbox_printf("%s", text);
    free(text);
    message_fini(&reply);
    return kept;
}

// Sends `records` along, and empties them.
static const char *ask_as(uint64_t sender, const char *operation, const char *arguments)
{
    struct buffer request = { 0 };
    buffer_append_prefixed(
        &request, view_of_string(sandbox_printf(
                      "{\"client\":%lu,\"sequence\":%d,\"operation\":\"%s\",\"arguments\":{%s},"
                      "\"hello\":{\"version\":%d}}",
                      sender, ++sequence, operation, arguments, CONTROL_VERSION)));
    buffer_append(&request, buffer_view(&records));
    records.length = 0;
    const char *reply = exchange(buffer_view(&request));
    buffer_fini(&request);
    return reply;
}

static const char *ask(const char *operation, const char *arguments)
{
    const char *reply = ask_as(client, operation, arguments);
    while (strcmp(reply, "{}") == 0)
        reply = ask_as(client, "continue", "");
    return reply;
}

static struct cid raw_cid(struct view data)
{
    return cid_of_sha2_256(1, CODEC_RAW, data);
}

static void add_block(struct cid cid, struct view data)
{
    wire_append_block_head(&records, &cid, data.length);
    buffer_append(&records, data);
}

// Enough of them that the node checks them in several jobs.
static void add_sound_blocks(void)
{
    static uint8_t data[200 * KIB];
    for (int i = 0; i < 8; i++) {
        data[0]++;
        add_block(raw_cid(view_of(data, sizeof data)), view_of(data, sizeof data));
    }
}

static void assert_wrong_block_is_refused(const char *arguments)
{
    const struct cid cid = raw_cid(view_of_string("hello world"));
    add_sound_blocks();
    add_block(cid, view_of_string("hello wOrld"));
    add_sound_blocks();
    assert_contains(ask("put", arguments), "does not match its hash");
    run_failing(3, "is not in the store", "blockfetch --offline cat %s", cid_format(&cid).text);

    add_block(cid, view_of_string("hello world"));
    cr_assert_str_eq(ask("put", arguments), DONE);
    cr_assert_str_eq(run_ok("blockfetch --offline cat %s", cid_format(&cid).text), "hello world");
}

Test(control, bad_requests_get_errors_and_a_repeated_one_the_same_reply)
{
    join_daemon("");
    assert_contains(exchange(view_of_string("\xff\xff")), "malformed control message");
    assert_contains(ask_as(client + 1, "status", ""), "no running command");
    assert_contains(ask("dance", ""), "no operation");
    buffer_append(&records, view_of("\1\1\1\7", 4));
    assert_contains(ask("fetch", ""), "malformed CID");
    const char *status = ask("status", "");
    sequence--;
    cr_assert_str_eq(ask("status", ""), status);
}

Test(control, a_command_of_another_release_is_told_to_restart_the_daemon)
{
    join_daemon("");
    buffer_append_prefixed(
        &records,
        view_of_string(sandbox_printf("{\"client\":%lu,\"sequence\":1,\"hello\":{\"version\":%d}}",
                                      client, CONTROL_VERSION + 1)));
    assert_contains(exchange(buffer_view(&records)), "restart it");
}

Test(control, a_wrong_block_is_refused)
{
    join_daemon("");
    assert_wrong_block_is_refused("");
}

Test(control, a_shared_daemon_refuses_a_wrong_block_that_is_said_to_be_hashed)
{
    join_daemon(sandbox_printf("--control-group %u", getegid()));
    assert_wrong_block_is_refused("\"hashed\":true");
}

Test(control, blocks_said_to_be_hashed_are_still_held_to_the_limits)
{
    join_daemon("");
    static uint8_t large[BLOCK_MAX_BYTES + 1];
    add_block(raw_cid(view_of(large, sizeof large)), view_of(large, sizeof large));
    assert_contains(ask("put", "\"hashed\":true"), "over the limit of 2 MiB");

    buffer_append(&records, view_of_string("\x01\x55\x11\x14twenty bytes of hash\x01x"));
    assert_contains(ask("put", "\"hashed\":true"), "sha1 is refused");
}

Test(control, a_put_may_end_while_its_blocks_are_being_checked)
{
    join_daemon("");
    add_sound_blocks();
    buffer_append_byte(&records, 7);
    assert_contains(ask("put", ""), "malformed CID");
    add_sound_blocks();
    cr_assert_str_eq(ask("put", ""), DONE);
}

// Returns the arguments that pin it.
static const char *add_text_block(const char *text)
{
    const struct cid cid = raw_cid(view_of_string(text));
    add_block(cid, view_of_string(text));
    return sandbox_printf("\"root\":\"%s\",\"offline\":true", cid_format(&cid).text);
}

static void add_wrong_block(void)
{
    add_block(raw_cid(view_of_string("right")), view_of_string("wrong"));
}

// The node has a wrong block and has not said so. If it is quick it does say so, hence the loop.
static void put_wrong_block_with_more(void)
{
    do {
        add_sound_blocks();
        add_wrong_block();
    } while (strcmp(ask("put", "\"more\":true"), DONE) != 0);
}

Test(control, nothing_is_pinned_or_synced_before_the_last_batch_is_stored)
{
    join_daemon("");
    const char *pin = add_text_block("first");
    cr_assert_str_eq(ask("put", ""), DONE);
    put_wrong_block_with_more();
    assert_contains(ask("sync", ""), "did not wait for its blocks");
    assert_contains(ask("pin", pin), "did not wait for its blocks");
    assert_contains(ask("put", ""), "does not match its hash");
    cr_assert_str_empty(run_ok("blockfetch pin ls"));
}

Test(control, a_command_that_leaves_a_batch_behind_holds_nothing)
{
    const struct test_node daemon = join_daemon("");
    add_sound_blocks();
    cr_assert_str_eq(ask("put", "\"more\":true"), DONE);
    put_wrong_block_with_more();
    assert_contains(ask("leave", ""), "stopping");
    await_idle(&daemon);
    run_ok("blockfetch gc");
    cr_assert_eq(status_figure(&daemon, "blocks"), 0);
}

Test(control, a_pin_does_not_hold_what_was_put_before_a_failure)
{
    const struct test_node daemon = join_daemon("");
    add_text_block("before");
    cr_assert_str_eq(ask("put", ""), DONE);
    add_wrong_block();
    assert_contains(ask("put", ""), "does not match its hash");
    const char *pin = add_text_block("after");
    cr_assert_str_eq(ask("put", ""), DONE);
    for (const char *reply = ask("pin", pin); strstr(reply, "result") == NULL;
         reply = ask("continue", ""))
        assert_contains(reply, "progress");
    assert_contains(ask("leave", ""), "stopping");
    run_ok("blockfetch gc");
    cr_assert_eq(status_figure(&daemon, "blocks"), 1);
}

Test(control, the_size_wants_and_number_of_clients_are_bounded)
{
    join_daemon("");
    for (uint64_t tag = 0; tag <= 2 * SOURCE_MAX_WANTS; tag++)
        wire_append_want(&records,
                         &(struct want){ .cid = raw_cid(view_of(&tag, sizeof tag)), .tag = tag });
    assert_contains(ask("fetch", ""), "too many blocks");

    size_t admitted = 1;
    while (!strstr(ask_as(repository_try_join(&repository), "continue", ""),
                   "commands are using the repository"))
        admitted++;
    cr_assert_eq(admitted, 1024);

    const int timeout_ms = 1000;
    nn_setsockopt(control_socket, NN_SOL_SOCKET, NN_RCVTIMEO, &timeout_ms, sizeof timeout_ms);
    void *large = memory_zeroed(CONTROL_MAX_MESSAGE_BYTES + 1, 1);
    cr_assert_geq(nn_send(control_socket, large, CONTROL_MAX_MESSAGE_BYTES + 1, 0), 0);
    cr_assert_lt(nn_recv(control_socket, large, 1, 0), 0, "an oversized request was read");
    free(large);
    repository_close(&repository);
    run_until_ok("blockfetch status");
}
