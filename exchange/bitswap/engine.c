// A partner's life, and the way of its messages to the client and the server.
#include "exchange/bitswap/engine.h"

#include "exchange/bitswap/client.h"
#include "exchange/bitswap/ledger.h"
#include "exchange/bitswap/outbound.h"
#include "exchange/bitswap/server.h"
#include "exchange/bitswap/slow_link.h"

void engine_init(struct engine *engine, struct runtime *runtime,
                 const struct engine_transport *transport, struct engine_shelf shelf)
{
    *engine = (struct engine){ .runtime = runtime, .transport = transport, .shelf = shelf };
    task_init(&engine->serving, runtime, server_step);
}

void engine_fini(struct engine *engine)
{
    LIST_EACH (struct held_want, want, &engine->reading, link)
        abandoned_read_free(want);
    task_cancel(&engine->serving);
}

void partner_init(struct partner *partner, struct engine *engine)
{
    *partner = (struct partner){ .engine = engine };
    client_init(partner);
    lanes_init(partner);
    slow_link_init(partner);
}

void partner_fini(struct partner *partner)
{
    server_forget_wants(partner);
    lanes_close(partner);
    client_fini(partner);
    slow_link_fini(partner);
}

void partner_connected(struct partner *partner)
{
    if (!partner->is_connected)
        partner->is_banned = false;
    partner->is_connected = true;
    if (partner_is_source(partner))
        source_report_up(&partner->source);
}

void partner_unreachable(struct partner *partner, const char *reason)
{
    client_report_down(partner, reason);
}

void partner_unfit(struct partner *partner, const char *reason)
{
    if (partner_is_source(partner))
        source_report_unfit(&partner->source, reason);
    client_report_down(partner, reason);
}

void partner_disconnected(struct partner *partner, const char *reason)
{
    partner->is_connected = false;
    server_forget_wants(partner);
    lanes_close(partner);
    client_report_down(partner, reason);
    if (!partner_is_source(partner))
        partner->engine->transport->let_go(partner);
}

void partner_speaks(struct partner *partner, enum bitswap_version version)
{
    partner->version = version;
    partner->source.limits.answers_have = version == BITSWAP_1_2;
}

struct delivery {
    struct partner *partner;
    struct blob *message;
};

static void on_full_wantlist(void *context)
{
    ledger_clear(((struct delivery *)context)->partner);
}

static void on_entry(void *context, const struct wantlist_entry *entry)
{
    ledger_take_entry(((struct delivery *)context)->partner, entry);
}

static void on_block(void *context, struct cid_prefix prefix, struct view data)
{
    const struct delivery *delivery = context;
    client_take_block(delivery->partner, prefix, data, delivery->message);
}

static void on_presence(void *context, const struct cid *cid, bool has)
{
    client_take_presence(((struct delivery *)context)->partner, cid, has);
}

bool partner_receive(struct partner *partner, struct blob *message)
{
    static const struct message_visitor visitor = { on_full_wantlist, on_entry, on_block,
                                                    on_presence };
    struct delivery delivery = { partner, message };
    client_note_message(partner);
    const bool is_valid = message_visit(blob_view(message), &visitor, &delivery);
    server_resume(partner);
    return is_valid;
}
