// A seeder and a member of a private swarm, each sent any messages by peers on a few channels.
#include "exchange/source/source.h"
#include "exchange/swarm/record.h"
#include "exchange/swarm/transport.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/virtual_runtime.h"

#include <stdlib.h>

enum { TRUSTED = 0, OWN = EXAMPLE_IDENTITIES - 1, LONG_MS = 11000 };

static struct {
    struct runtime *runtime;
    struct swarms *swarms;
    struct swarm_channel *channels[OWN];
    struct source sources[OWN + 1]; // the last stands for anybody else
    bool has_sent;
} fixture;

static size_t number_of(const struct peer_id *id)
{
    size_t number = 0;
    while (number < OWN && !peer_id_equal(id, &example_identity(number)->id))
        number++;
    return number;
}

static struct swarm_channel *open_channel(void *context, const struct peer_id *id)
{
    (void)context;
    const size_t number = number_of(id);
    if (number == OWN || fixture.channels[number] != NULL)
        return NULL;
    struct swarm_channel *channel = fixture.channels[number] = NEW(struct swarm_channel);
    const struct multiaddr address = example_address("/ip4/8.8.8.8/tcp/1");
    *channel = (struct swarm_channel){ .swarms = fixture.swarms, .id = *id };
    REQUIRE(multiaddr_ip(&address, &channel->ip));
    return channel;
}

static bool send_message(struct swarm_channel *channel, struct view message)
{
    (void)channel;
    REQUIRE(message.length <= SWARM_MAX_MESSAGE_BYTES);
    for (struct swarm_record record; message.length > 0;)
        REQUIRE(swarm_record_take(&message, &record));
    fixture.has_sent = true;
    return true;
}

static void close_channel(struct swarm_channel *channel)
{
    fixture.channels[number_of(&channel->id)] = NULL;
    free(channel);
}

static uint16_t port(struct swarm_channel *channel)
{
    (void)channel;
    return 1;
}

static void ask(struct source *source, const struct cid *cid, enum source_question question)
{
    (void)source, (void)cid, (void)question;
}

static void cancel(struct source *source, const struct cid *cid)
{
    (void)source, (void)cid;
}

static void forget(struct source *source)
{
    (void)source;
}

static struct source *source_for(void *context, const struct peer_id *id,
                                 const struct multiaddr *address_or_null)
{
    (void)context;
    static const struct source_kind kind = { .ask = ask, .cancel = cancel, .free = forget };
    // Every peer here has a public address.
    REQUIRE(address_or_null == NULL || multiaddr_scope(address_or_null) == IP_PUBLIC);
    struct source *source = &fixture.sources[number_of(id)];
    if (source->references > 0)
        return source_retain(source);
    source_init(source, &kind, fixture.runtime, "peer",
                (struct source_limits){ .max_wants = 8, .max_bytes = MIB });
    return source;
}

static void hang_up(void *context, const struct peer_id *id)
{
    (void)context, (void)id;
}

static enum store_result serves(void *context, struct task *task, const struct cid *cid)
{
    (void)context, (void)task;
    return cid->codec == CODEC_RAW ? STORE_DONE : STORE_MISSING;
}

static void on_failed(void *context, const struct cid *cid, const struct error *error)
{
    (void)context, (void)cid, (void)error;
}

static void take_step(struct view step)
{
    const uint8_t what = take_byte(&step);
    const size_t number = take_byte(&step) % OWN;
    open_channel(NULL, &example_identity(number)->id);
    if (what % 4 == 3)
        swarm_channel_lost(fixture.channels[number]);
    else
        swarm_channel_receive(fixture.channels[number], step);
    virtual_runtime_advance(fixture.runtime, what % 4 == 2 ? 1500 : 1);
}

static bool run(struct view input)
{
    static const struct swarm_transport transport = {
        open_channel, send_message, close_channel, port, source_for, hang_up, serves,
    };
    static const struct fetch_events events = { .failed = on_failed };
    const struct cid root = example_cid(1, CODEC_DAG_PB);
    fixture.runtime = virtual_runtime_new();
    fixture.swarms = swarms_new(
        fixture.runtime,
        &(struct swarms_options){ .transport = &transport, .own_id = example_identity(OWN)->id });
    struct scheduler *scheduler = scheduler_new(fixture.runtime, 0);
    struct fetch *fetch = fetch_open(scheduler, LONG_MS, &events, NULL);
    struct swarm *swarm =
        swarm_join(fixture.swarms, fetch, &(struct swarm_options){ root, true, true, LONG_MS });
    struct source *trusted = source_for(NULL, &example_identity(TRUSTED)->id, NULL);
    fetch_add_source(fetch, trusted, AUDIENCE_PRIVATE);
    swarm_add_source(swarm, &example_identity(TRUSTED)->id, trusted, AUDIENCE_PRIVATE);
    source_release(trusted);
    fetch_want(fetch, &root, 0, false);
    virtual_runtime_advance(fixture.runtime, 1);

    fixture.has_sent = false;
    struct parts parts = parts_of(input);
    for (size_t i = 1; i < parts.count; i++)
        take_step(parts_at(&parts, i));
    parts_fini(&parts);
    const bool was_answered = fixture.has_sent;

    swarm_leave(swarm);
    fetch_close(fetch);
    for (size_t i = 0; i < OWN; i++) {
        if (fixture.channels[i] != NULL)
            swarm_channel_lost(fixture.channels[i]);
    }
    swarms_free(fixture.swarms);
    scheduler_free(scheduler);
    virtual_runtime_free(fixture.runtime);
    return was_answered;
}

static void add_step(struct seeds *seeds, uint8_t peer, struct swarm_record record)
{
    append_step(&seeds->draft, 0, peer, LITERAL(""));
    swarm_record_append(&seeds->draft, &record);
}

static void seed(struct seeds *seeds)
{
    const struct cid root = example_cid(1, CODEC_DAG_PB);
    const struct swarm_block_record block = { swarm_key_of(&root), 1000, false };
    add_step(seeds, TRUSTED, (struct swarm_record){ SWARM_WELCOME, .welcome.is_seeder = true });
    for (size_t i = 1; i < OWN; i++) {
        const char *address = i == 1 ? "/ip4/8.8.4.4/tcp/1" : "/ip4/192.168.1.1/tcp/80";
        const struct swarm_contact contact = { example_identity(i)->id,
                                               example_address(address),
                                               { { 1 } } };
        add_step(seeds, TRUSTED, (struct swarm_record){ SWARM_CONTACT, .contact = contact });
    }
    add_step(seeds, 1, (struct swarm_record){ SWARM_WELCOME, .welcome.is_private = true });
    add_step(seeds, 1, (struct swarm_record){ SWARM_OFFER, .block = block });
    seeds_add_draft(seeds);

    const struct swarm_join join = { .greeting.port = 1, .root = example_cid(1, CODEC_RAW) };
    for (uint8_t peer = 1; peer < (uint8_t)OWN; peer++)
        add_step(seeds, peer, (struct swarm_record){ SWARM_JOIN, .join = join });
    for (enum swarm_record_type type = SWARM_DONE; type >= SWARM_MORE_CONTACTS; type--) {
        add_step(seeds, 1, (struct swarm_record){ SWARM_WANT, .block = block });
        add_step(seeds, 1, (struct swarm_record){ type, .block = block });
    }
    seeds_add_draft(seeds);
}

const struct fuzz_target swarm_target = { "swarm", run, seed };
