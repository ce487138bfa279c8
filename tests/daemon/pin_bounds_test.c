// How many pins and jobs a node works on at once, and how long it keeps at them.
#include "blockstore/ipld/dag_pb.h"
#include "daemon/config/scope.h"
#include "daemon/control/session.h"
#include "daemon/core/jobs.h"
#include "exchange/scheduler.h"
#include "tests/daemon/fixture.h"

TestSuite(pin_bounds, .init = node_fixture_enter, .fini = node_fixture_leave, .timeout = 60);

enum { STALL_MS = 250 };

static struct cid missing_cid(uint32_t number)
{
    return cid_of_sha2_256(1, CODEC_RAW, view_of(&number, sizeof number));
}

// A root that is known from its CID, and claims 1 GiB below its one link.
static struct cid large_root(uint32_t number)
{
    const struct cid child = missing_cid(number);
    struct buffer node = { 0 }, bytes = { 0 };
    dag_pb_append_link(&node, cid_bytes(&child), view_of_string("a"), GIB);
    buffer_append(&bytes, view_of((uint8_t[]){ 1, CODEC_DAG_PB, 0 }, 3));
    buffer_append_prefixed(&bytes, buffer_view(&node));
    struct cid root;
    struct error error;
    cr_assert(cid_decode(buffer_view(&bytes), &root, &error));
    buffer_fini(&node);
    buffer_fini(&bytes);
    return root;
}

// The one source takes the call and says nothing.
static struct fetch_scope mute_scope(bool exclusive)
{
    const struct multiaddr mute = mute_port(true);
    const struct peer_id id = peer_id_of_key(view_of_string("a peer that never speaks"));
    struct fetch_scope scope = { .exclusive = exclusive, .timeout_ms = 3600000 };
    string_list_add(&scope.peers,
                    view_of_string(sandbox_printf("%s/p2p/%s", multiaddr_format(&mute).text,
                                                  peer_id_format(&id).text)));
    return scope;
}

static struct control_session *start_pinning(struct cid (*root_of)(uint32_t), uint32_t count,
                                             bool exclusive)
{
    struct fetch_scope scope = mute_scope(exclusive);
    json_t *hello =
        json_pack("{si so}", "version", CONTROL_VERSION, "scope", scope_to_json(&scope));
    struct error error;
    struct control_session *session = session_open(&fixture_core, 1, hello, &error);
    cr_assert_not_null(session, "%s", error.message);
    json_decref(hello);
    fetch_scope_fini(&scope);

    json_t *pins = json_array();
    for (uint32_t i = 0; i < count; i++) {
        const struct cid root = root_of(i);
        json_array_append_new(pins, json_pack("{ss}", "root", cid_format(&root).text));
    }
    struct message request = { .header = json_pack("{si ss s{so}}", "sequence", 1, "operation",
                                                   "pin_many", "arguments", "pins", pins) };
    session_receive(session, &request, &(struct reply_route){ 0 });
    message_fini(&request);
    return session;
}

static void assert_wants(uint64_t count)
{
    do
        node_fixture_run_tasks();
    while (scheduler_stats(fixture_core.exchange->scheduler).wants < count);
    cr_assert_eq(scheduler_stats(fixture_core.exchange->scheduler).wants, count);
}

static void assert_missing_roots_stop_at(uint32_t limit, bool exclusive)
{
    struct control_session *session = start_pinning(missing_cid, limit + 1, exclusive);
    for (uint32_t wanted = 64; wanted <= limit; wanted += 64) {
        assert_wants(wanted);
        hosts_skip_time(STALL_MS);
    }
    assert_wants(limit);
    session_close(session);
}

Test(pin_bounds, pins_start_64_at_a_time_and_1024_wait_for_named_sources)
{
    assert_missing_roots_stop_at(1024, true);
}

Test(pin_bounds, only_256_wait_where_providers_are_sought)
{
    assert_missing_roots_stop_at(256, false);
}

Test(pin_bounds, large_pins_start_two_at_a_time)
{
    struct control_session *session = start_pinning(large_root, 5, true);
    assert_wants(2);
    hosts_skip_time(STALL_MS);
    assert_wants(4);
    session_close(session);
}

static uint64_t add_job(void)
{
    json_t *scope = scope_to_json(&(struct fetch_scope){ .exclusive = true });
    const uint64_t id = jobs_add(fixture_core.jobs,
                                 &(struct pinner_options){ .pin.root = missing_cid(0) }, scope, 0);
    json_decref(scope);
    return id;
}

Test(pin_bounds, a_job_pauses_up_to_15_minutes_and_fails_at_its_100th_attempt)
{
    const struct job *job = jobs_find(fixture_core.jobs, add_job());
    AWAIT(job->state != JOB_QUEUED);
    for (uint64_t attempt = 1, pause_s = 2; attempt < 100; attempt++) {
        AWAIT(job->state != JOB_RUNNING);
        cr_assert(job->state == JOB_RETRYING && job->attempts == attempt);
        hosts_skip_time(pause_s * 1000 - 1);
        cr_assert_eq(job->state, JOB_RETRYING);
        hosts_skip_time(1);
        cr_assert_eq(job->state, JOB_RUNNING);
        pause_s = pause_s * 2 < 900 ? pause_s * 2 : 900;
    }
    AWAIT(job->state != JOB_RUNNING);
    cr_assert_eq(job->state, JOB_FAILED);
}

Test(pin_bounds, jobs_start_64_at_a_time_and_256_wait_for_their_roots)
{
    struct fetch_scope scope = mute_scope(true);
    json_t *json = scope_to_json(&scope);
    uint64_t last_id = 0;
    for (uint32_t i = 0; i <= 256; i++)
        last_id = jobs_add(fixture_core.jobs,
                           &(struct pinner_options){ .pin.root = missing_cid(i) }, json, 0);
    AWAIT(jobs_find(fixture_core.jobs, last_id)->is_recorded);
    for (uint32_t wanted = 64; wanted <= 256; wanted += 64) {
        assert_wants(wanted);
        hosts_skip_time(STALL_MS);
    }
    assert_wants(256);
    cr_assert_eq(jobs_find(fixture_core.jobs, last_id)->state, JOB_QUEUED);
    json_decref(json);
    fetch_scope_fini(&scope);
}

Test(pin_bounds, there_is_room_for_10000_unfinished_jobs)
{
    struct error error;
    add_job();
    cr_assert(jobs_check_room(fixture_core.jobs, 9999, &error));
    cr_assert_not(jobs_check_room(fixture_core.jobs, 10000, &error));
}
