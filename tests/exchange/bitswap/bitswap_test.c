// The real program against a peer that the test plays over libp2p: one that speaks only an old
// version, lies, or sends nonsense.
#include "exchange/bitswap/message.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/nodes.h"

TestSuite(bitswap_wire, .init = hosts_enter, .fini = hosts_leave, .timeout = 120);

// A UnixFS file of the five bytes "hello", and one that differs.
static const char hello[] = "\x0a\x0b\x08\x02\x12\x05hello\x18\x05";
static const char jello[] = "\x0a\x0b\x08\x02\x12\x05jello\x18\x05";

static struct cid cid_of(const char *data)
{
    return cid_of_sha2_256(0, CODEC_DAG_PB, view_of_string(data));
}

static struct test_host *peer_speaking(const char *protocol)
{
    struct test_host *peer = test_host_new((struct host_options){ 0 });
    peer->handler.protocol = protocol;
    return peer;
}

static pid_t start_cat(const struct test_host *peer)
{
    const struct cid cid = cid_of(hello);
    return start("blockfetch cat %s --peer %s/p2p/%s", cid_format(&cid).text,
                 multiaddr_format(&peer->address).text, peer_id_format(&peer->id).text);
}

static struct buffer block_message(const char *data, enum bitswap_version version)
{
    const struct cid cid = cid_of(data);
    struct block *block = block_new(&cid, view_of_string(data), NULL);
    struct buffer message = { 0 };
    message_add_block_header(&message, block, version);
    buffer_append(&message, block->data);
    block_release(block);
    return message;
}

// Waits for a wantlist on the stream of that index, and answers with that data.
static void answer(struct test_host *peer, size_t index, const char *const *protocols,
                   const char *data, enum bitswap_version version)
{
    const struct recorder *wants = test_accepted(peer, index);
    AWAIT(wants->messages > 0);
    struct buffer message = block_message(data, version);
    test_send(test_open(peer, stream_peer(wants->stream), protocols), buffer_view(&message));
    buffer_fini(&message);
}

static struct recorder *open_to_daemon(struct test_host *peer, const struct test_node *daemon,
                                       const char *const *protocols)
{
    struct multiaddr address;
    struct peer_id id;
    struct error error;
    cr_assert(multiaddr_parse(view_of_string(daemon->address), &address, &error));
    cr_assert(multiaddr_take_peer(&address, &id));
    cr_assert_str_empty(test_dial(peer, &id, multiaddr_format(&address).text, REACH_ANYWHERE));
    return test_open(peer, &id, protocols);
}

static void assert_serves_hello(struct test_host *peer, struct recorder *wants,
                                enum bitswap_version version)
{
    const struct cid cid = cid_of(hello);
    struct buffer wantlist = { 0 };
    struct buffer message = { 0 };
    wantlist_add_entry(&wantlist, &(struct wantlist_entry){ .cid = cid_bytes(&cid) });
    message_add_wantlist(&message, buffer_view(&wantlist));
    test_send(wants, buffer_view(&message));
    const struct recorder *blocks = test_accepted(peer, 0);
    AWAIT(blocks->messages > 0);
    struct buffer expected = block_message(hello, version);
    cr_assert(view_equal(buffer_view(&blocks->received), buffer_view(&expected)));
    buffer_fini(&expected);
    buffer_fini(&message);
    buffer_fini(&wantlist);
}

Test(bitswap_wire, older_versions_work_in_both_directions)
{
    static const struct {
        const char *protocols[2];
        enum bitswap_version version;
    } cases[] = { { { "/ipfs/bitswap/1.1.0" }, BITSWAP_1_1 },
                  { { "/ipfs/bitswap/1.0.0" }, BITSWAP_1_0 },
                  { { "/ipfs/bitswap" }, BITSWAP_1_0 } };
    const struct test_node daemon = blockfetch_start("seeder", "");
    run_ok("printf hello | %s put -", daemon.cli);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_host *seeder = peer_speaking(cases[i].protocols[0]);
        run_ok("blockfetch gc");
        const pid_t cat = start_cat(seeder);
        answer(seeder, 0, cases[i].protocols, hello, cases[i].version);
        AWAIT(seeder->disconnects > 0);
        cr_assert_str_eq(finish(cat, 0).out, "hello");

        struct test_host *fetcher = peer_speaking(cases[i].protocols[0]);
        assert_serves_hello(fetcher, open_to_daemon(fetcher, &daemon, cases[i].protocols),
                            cases[i].version);
    }
}

static const char *const current[] = { "/ipfs/bitswap/1.2.0", NULL };

Test(bitswap_wire, a_liar_is_disconnected_named_and_refused_afterwards)
{
    const struct test_node daemon = blockfetch_start("repo", "");
    struct test_host *liar = peer_speaking(current[0]);
    const pid_t cat = start_cat(liar);
    answer(liar, 0, current, jello, BITSWAP_1_2);
    AWAIT(liar->disconnects > 0);
    const struct outcome first = finish(cat, 0);
    cr_assert(first.status == 3 && first.out[0] == '\0');
    assert_contains(first.err,
                    sandbox_printf("%s: sent wrong data", peer_id_format(&liar->id).text));
    assert_contains(finish(start_cat(liar), 0).err, "sent wrong data");
    run_ok("%s status --json | grep -P '\"blocks\": ?0\\b'", daemon.cli);
}

Test(bitswap_wire, a_peer_whose_block_crawls_is_redialled_and_asked_again)
{
    struct test_host *peer = peer_speaking(current[0]);
    const pid_t cat = start_cat(peer);
    const struct recorder *wants = test_accepted(peer, 0);
    AWAIT(wants->messages > 0);
    test_claim_agent(peer, stream_peer(wants->stream), "kubo/0.40.1");
    static const uint8_t start_of_256_kib[16 * KIB] = { 0x80, 0x80, 0x10 };
    stream_write(test_open(peer, stream_peer(wants->stream), current)->stream,
                 view_of(start_of_256_kib, sizeof start_of_256_kib));
    AWAIT(peer->disconnects == 1);
    answer(peer, peer->accepted.count, current, hello, BITSWAP_1_2);
    AWAIT(peer->disconnects == 2);
    cr_assert_str_eq(finish(cat, 0).out, "hello");
}

Test(bitswap_wire, a_peer_without_bitswap_is_said_to_lack_it)
{
    const struct test_host *peer = peer_speaking(TEST_PROTOCOL);
    const struct cid cid = cid_of(hello);
    const struct outcome outcome =
        run_beside_hosts("blockfetch cat %s --peer %s/p2p/%s", cid_format(&cid).text,
                         multiaddr_format(&peer->address).text, peer_id_format(&peer->id).text);
    cr_assert_eq(outcome.status, 3);
    assert_contains(outcome.err, "no source is usable");
    assert_contains(outcome.err, "does not support /ipfs/bitswap/1.2.0");
}

Test(bitswap_wire, a_malformed_message_costs_its_stream_and_nothing_else)
{
    const struct test_node daemon = blockfetch_start("repo", "");
    run_ok("printf hello | blockfetch put -");
    struct test_host *peer = peer_speaking(current[0]);
    struct recorder *nonsense = open_to_daemon(peer, &daemon, current);
    test_send(nonsense, view_of_string("\x0a\xff\xff\x7f"));
    AWAIT(nonsense->closed);
    assert_contains(nonsense->error.message, "reset");
    assert_serves_hello(peer, open_to_daemon(peer, &daemon, current), BITSWAP_1_2);
    cr_assert_eq(peer->disconnects, 0);
}

Test(bitswap_wire, a_message_or_stream_too_many_is_reset_here_and_in_the_dht)
{
    static const char *const dht[] = { "/ipfs/lan/kad/1.0.0", NULL };
    const struct {
        const char *const *protocols;
        size_t max_message_bytes, max_streams;
    } cases[] = { { current, BITSWAP_MAX_MESSAGE_BYTES, 256 }, { dht, 16 * KIB, 64 } };
    const struct test_node daemon = blockfetch_start("repo", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_host *peer = peer_speaking(current[0]);
        struct recorder *stream = open_to_daemon(peer, &daemon, cases[i].protocols);
        const struct peer_id id = *stream_peer(stream->stream);
        uint8_t length[VARINT_MAX_BYTES];
        stream_write(stream->stream,
                     view_of(length, varint_encode(cases[i].max_message_bytes + 1, length)));
        AWAIT(stream->closed);
        assert_contains(stream->error.message, "reset");

        const struct recorder *previous = NULL;
        for (size_t opened = 0; opened <= cases[i].max_streams; opened++) {
            previous = stream;
            stream = test_open(peer, &id, cases[i].protocols);
        }
        AWAIT(stream->closed);
        assert_contains(stream->error.message, "over a limit");
        cr_assert_not(previous->closed);
    }
}
