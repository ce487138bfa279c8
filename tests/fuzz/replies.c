// The replies of HTTP routers and of DNS servers.
#include "blockstore/unixfs/ref.h"
#include "exchange/routing/delegated/router_reply.h"
#include "exchange/routing/names/name_value.h"
#include "runtime/net/dns.h"
#include "tests/fuzz/fuzz.h"

#include <arpa/nameser.h>
#include <string.h>

static const char *const content_types[] = { "application/json", "application/x-ndjson",
                                             "application/vnd.ipfs.ipns-record", "" };
static const unsigned statuses[] = { HTTP_OK, HTTP_NOT_FOUND, HTTP_UNAVAILABLE };

static void note_peer(void *transcript, const struct router_peer *peer)
{
    struct peer_id id;
    struct error error;
    REQUIRE(peer_id_decode(peer_id_bytes(&peer->record.id), &id, &error));
    REQUIRE(peer->offers_bitswap || peer->offers_http || peer->other_protocol != NULL);
    REQUIRE(peer->reach == REACH_PUBLIC_ONLY);
    REQUIRE(peer->record.address_count <= PEER_RECORD_MAX_ADDRESSES);
    for (size_t i = 0; i < peer->record.address_count; i++) {
        struct multiaddr address;
        struct multiaddr_text url;
        REQUIRE(multiaddr_decode(peer->record.addresses[i], &address, &error));
        if (multiaddr_http_url(&address, &url))
            REQUIRE(strpbrk(url.text, "\r\n @?#\\") == NULL);
    }
    peer_record_encode(&peer->record, transcript);
    buffer_printf(transcript, "%d %d %s\n", peer->offers_bitswap, peer->offers_http,
                  peer->other_protocol != NULL ? peer->other_protocol : "");
}

static void note_record(void *transcript, struct view record)
{
    buffer_append(transcript, record);
}

static bool read_reply(enum router_question question, const struct http_response *response,
                       struct view body, size_t piece_bytes, struct buffer *transcript)
{
    static const struct router_events events = { .peer = note_peer, .document = note_record };
    struct router_reply reply = {
        .question = question, .reach = REACH_PUBLIC_ONLY, .events = &events, .context = transcript
    };
    while (response->status == HTTP_OK && body.length > 0)
        router_reply_add(&reply, response, take_up_to(&body, piece_bytes));
    struct error error;
    const bool answered = router_reply_end(&reply, response, &error);
    router_reply_fini(&reply);
    return answered;
}

// A byte each for the question, the type, the status and the size of the pieces; then the body.
static bool run_router(struct view input)
{
    const enum router_question question = take_byte(&input) % (ROUTER_AUTOCONF + 1);
    struct http_response response = { 0 };
    response.content_type = content_types[take_byte(&input) % COUNT_OF(content_types)];
    response.status = statuses[take_byte(&input) % COUNT_OF(statuses)];
    const size_t piece_bytes = 1U + take_byte(&input);
    struct buffer whole = { 0 }, cut = { 0 };
    const bool answered = read_reply(question, &response, input, SIZE_MAX, &whole);
    REQUIRE(read_reply(question, &response, input, piece_bytes, &cut) == answered);
    REQUIRE(view_equal(buffer_view(&whole), buffer_view(&cut)));
    REQUIRE(answered || whole.length == 0);
    const bool valid = whole.length > 0;
    if (valid && question == ROUTER_IPNS)
        REQUIRE(view_equal(buffer_view(&whole), input));
    buffer_fini(&whole);
    buffer_fini(&cut);
    return valid;
}

static void seed_router(struct seeds *seeds)
{
    static const char *const fields[] = {
        "\"Schema\":\"bitswap\",\"Protocol\":\"transport-bitswap\"",
        "\"Schema\":\"peer\",\"Protocols\":[\"transport-ipfs-gateway-http\",\"unknown\",\"other\"]",
        "\"Schema\":\"peer\",\"Extra\":[100000000000000000000,\"\\u0000\"]",
    };
    static const struct {
        uint8_t head[4];
        const char *before, *between, *after;
    } forms[] = {
        { { ROUTER_PROVIDERS, 0, 0, 6 }, "{\"Providers\":[", ",", "]}" },
        { { ROUTER_PEERS, 0, 0, 0 }, "{\"Peers\":[", ",", "]}" },
        { { ROUTER_PROVIDERS, 1, 0, 40 }, "", "\r\n", "" },
        { { ROUTER_IPNS, 2, 0, 9 }, "", "", "" },
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        buffer_append(&seeds->draft, view_of(forms[i].head, sizeof forms[i].head));
        for (size_t k = 0; k < COUNT_OF(fields); k++)
            buffer_printf(&seeds->draft,
                          "%s{%s,\"ID\":\"%s\",\"Addrs\":[\"/ip6/2001:db8::1/tcp/4001\","
                          "\"/dns4/a.example/tcp/443/https/http-path/a%%2Fb\"]}",
                          k == 0 ? forms[i].before : forms[i].between, fields[k],
                          peer_id_format(&example_identity(k)->id).text);
        buffer_printf(&seeds->draft, "%s", forms[i].after);
        seeds_add_draft(seeds);
    }
}

const struct fuzz_target router_target = { "router", run_router, seed_router };

static void append_txt_record(struct buffer *out, struct view text, size_t piece_bytes)
{
    enum { NAME_OF_QUESTION = 0xc00c, TTL_S = 60 };
    buffer_append_big_endian(out, 2, NAME_OF_QUESTION);
    buffer_append_big_endian(out, 2, ns_t_txt);
    buffer_append_big_endian(out, 2, ns_c_in);
    buffer_append_big_endian(out, 4, TTL_S);
    buffer_append_big_endian(out, 2, text.length + (text.length + piece_bytes - 1) / piece_bytes);
    while (text.length > 0) {
        const struct view piece = take_up_to(&text, piece_bytes);
        buffer_append_byte(out, (uint8_t)piece.length);
        buffer_append(out, piece);
    }
}

// Each part that is not empty is a record, which must come out whole or, with a NUL, not at all.
static void pass_through_dns(const struct parts *parts, size_t piece_bytes,
                             struct string_list *texts)
{
    struct buffer records = { 0 }, reply = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < parts->count; i++) {
        if (parts_at(parts, i).length > 0) {
            append_txt_record(&records, parts_at(parts, i), piece_bytes);
            count++;
        }
    }
    buffer_append(&reply, LITERAL("\0\0\x81\x80\0\1")); // a response, to one question
    buffer_append_big_endian(&reply, 2, count);
    buffer_append(&reply, LITERAL("\0\0\0\0\1a\0\0\x10\0\1")); // which is for the TXT of "a"
    buffer_append(&reply, buffer_view(&records));
    dns_texts_decode(buffer_view(&reply), texts);
    buffer_fini(&reply);
    buffer_fini(&records);

    size_t next = 0;
    for (size_t i = 0; i < parts->count; i++) {
        const struct view sent = parts_at(parts, i);
        if (sent.length > 0 && memchr(sent.data, '\0', sent.length) == NULL)
            REQUIRE(next < texts->count && view_equal(view_of_string(texts->items[next++]), sent));
    }
    REQUIRE(next == texts->count);
}

static bool check_dnsaddr(const char *text)
{
    struct multiaddr address;
    if (!multiaddr_parse_dnsaddr(view_of_string(text), &address))
        return false;
    const struct multiaddr again = example_address(multiaddr_format(&address).text);
    REQUIRE(view_equal(multiaddr_bytes(&again), multiaddr_bytes(&address)));
    struct peer_id id;
    struct endpoint endpoint;
    multiaddr_take_peer(&address, &id);
    if (multiaddr_missing_transport(&address) == NULL && multiaddr_endpoint(&address, &endpoint))
        REQUIRE(endpoint.name[0] != '\0' && strpbrk(endpoint.name, "\\/ ") == NULL);
    return true;
}

// A server may give the records in any order.
static bool check_dnslink(const struct string_list *texts)
{
    struct string_list reversed = { 0 };
    for (size_t i = texts->count; i > 0; i--)
        string_list_add(&reversed, view_of_string(texts->items[i - 1]));
    struct buffer path = { 0 }, other = { 0 };
    struct error error;
    const bool found = name_value_of_dnslink(texts, &path, &error);
    REQUIRE(found == (path.length > 0));
    REQUIRE(name_value_of_dnslink(&reversed, &other, &error) == found);
    REQUIRE(view_equal(buffer_view(&path), buffer_view(&other)));
    if (found) {
        REQUIRE(name_in_path(buffer_string(&path)).length > 0);
        REQUIRE(name_value_normalise(buffer_view(&path), &other));
        REQUIRE(view_equal(buffer_view(&path), buffer_view(&other)));
        struct ref ref;
        if (ref_parse(buffer_string(&path), &ref, &error)) {
            REQUIRE((ref.name != NULL) == view_starts_with(buffer_view(&path), LITERAL("/ipns/")));
            ref_fini(&ref);
        }
    }
    buffer_fini(&other);
    buffer_fini(&path);
    string_list_fini(&reversed);
    return found;
}

// A byte for the size of the pieces, then the records' texts. It is also read as a whole reply.
static bool run_dns(struct view input)
{
    REQUIRE(dns_least_ttl_ms(input) <= UINT32_MAX * 1000ULL);
    struct string_list texts = { 0 };
    dns_texts_decode(input, &texts);
    string_list_fini(&texts);

    const size_t piece_bytes = 1U + take_byte(&input) % UINT8_MAX;
    struct parts parts = parts_of(take_up_to(&input, 16 * KIB)); // so that a reply can hold it
    pass_through_dns(&parts, piece_bytes, &texts);
    bool valid = check_dnslink(&texts);
    for (size_t i = 0; i < texts.count; i++)
        valid |= check_dnsaddr(texts.items[i]);
    string_list_fini(&texts);
    parts_fini(&parts);
    return valid;
}

static void seed_dns(struct seeds *seeds)
{
    const struct cid cid = example_cid(0, CODEC_DAG_PB);
    const struct cid_text root = cid_format(&cid);
    const struct peer_id_text id = peer_id_format(&example_identity(0)->id);
    buffer_printf(&seeds->draft,
                  "\7dnsaddr=/dnsaddr/a.example/p2p/%s" PART_SEPARATOR
                  "dnsaddr=/ip4/192.0.2.1/tcp/4001/p2p/%s" PART_SEPARATOR "v=spf1 -all",
                  id.text, id.text);
    seeds_add_draft(seeds);
    buffer_printf(&seeds->draft, "\40dnslink= %s " PART_SEPARATOR "dnslink=/ipfs/%s", root.text,
                  root.text);
    seeds_add_draft(seeds);
    buffer_append(&seeds->draft, LITERAL("\376dnslink=/ipns/a.example/b/" PART_SEPARATOR
                                         "dnslink=/ipfs/bafkqaaa\0/more"));
    seeds_add_draft(seeds);
}

const struct fuzz_target dns_target = { "dns", run_dns, seed_dns };
