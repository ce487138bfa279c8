#include "exchange/p2p/security/upgrader.h"

#include "exchange/p2p/security/noise.h"
#include "exchange/p2p/security/tls.h"
#include "runtime/base/memory.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

// Smaller pieces share records; larger ones are encrypted from where they lie.
enum { GATHER_BYTES = 16 * KIB };

static const char tls_protocol[] = "/tls/1.0.0";
static const char noise_protocol[] = "/noise";
static const char *const muxers[] = { YAMUX_PROTOCOL, NULL };

void upgrader_context_init(struct upgrader_context *context, const struct identity *identity,
                           unsigned security, const uint8_t *swarm_key)
{
    // Picks the ciphers' fastest implementations.
    if (sodium_init() < 0)
        abort();
    *context = (struct upgrader_context){
        .identity = identity,
        .security = security,
        .private_swarm = swarm_key != NULL,
        .scratch = memory_allocate(SECURE_SCRATCH_BYTES),
    };
    if (swarm_key != NULL)
        memcpy(context->swarm_key, swarm_key, SWARM_KEY_BYTES);
}

void upgrader_context_fini(struct upgrader_context *context)
{
    tls_context_free(context->tls);
    free(context->scratch);
    buffer_fini(&context->gathered);
    buffer_fini(&context->output);
    sodium_memzero(context, sizeof *context);
}

static const char *const *security_protocols(const struct upgrader_context *context)
{
    static const char *const both[] = { tls_protocol, noise_protocol, NULL };
    static const char *const tls_alone[] = { tls_protocol, NULL };
    if (context->security == SECURITY_TLS)
        return tls_alone;
    return context->security == SECURITY_NOISE ? both + 1 : both;
}

static const char *find_among(void *protocols, struct view proposed)
{
    const char *const *protocol = protocols;
    while (*protocol != NULL && !view_equal(proposed, view_of_string(*protocol)))
        protocol++;
    return *protocol;
}

void upgrader_init(struct upgrader *upgrader, struct upgrader_context *context,
                   const struct peer_id *dialled)
{
    *upgrader = (struct upgrader){ .context = context, .dialer = dialled != NULL };
    if (context->private_swarm)
        pnet_init(&upgrader->pnet, context->swarm_key);
    if (dialled != NULL) {
        upgrader->peer = *dialled;
        multistream_propose(&upgrader->select, security_protocols(context), false,
                            &upgrader->replies);
    }
}

void upgrader_fini(struct upgrader *upgrader)
{
    multistream_fini(&upgrader->select);
    buffer_fini(&upgrader->replies);
    if (upgrader->secure != NULL)
        upgrader->secure->methods->free(upgrader->secure);
}

struct view upgrader_receive(struct upgrader *upgrader, struct span wire)
{
    return upgrader->context->private_swarm ? pnet_decrypt(&upgrader->pnet, wire)
                                            : view_of(wire.data, wire.length);
}

static bool begin_security(struct upgrader *upgrader, const char *protocol, struct error *error)
{
    struct upgrader_context *context = upgrader->context;
    const struct peer_id *dialled = upgrader->dialer ? &upgrader->peer : NULL;
    upgrader->security = protocol == tls_protocol ? SECURITY_TLS : SECURITY_NOISE;
    if (upgrader->security == SECURITY_NOISE) {
        upgrader->secure = noise_new(context->identity, dialled);
        return true;
    }
    if (context->tls == NULL)
        context->tls = tls_context_new(context->identity, error);
    if (context->tls != NULL)
        upgrader->secure = tls_new(context->tls, dialled);
    return context->tls != NULL;
}

bool upgrader_presume_security(struct upgrader *upgrader, struct error *error)
{
    upgrader->select.only_one = true;
    return begin_security(upgrader, upgrader->select.proposals[0], error) &&
           upgrader->secure->methods->handshake(upgrader->secure, &(struct view){ 0 },
                                                &upgrader->replies, error);
}

static bool choose_security(struct upgrader *upgrader, struct view *input, struct error *error)
{
    struct upgrader_context *context = upgrader->context;
    if (!multistream_receive(&upgrader->select, input, find_among,
                             (void *)security_protocols(context), &upgrader->replies, error)) {
        if (upgrader->select.header_seen)
            return false;
        error_prefix(error, "not a libp2p peer, or its swarm key differs");
        // A dialer that hears nothing at all takes us for busy, and tries again.
        if (!upgrader->dialer)
            buffer_append_prefixed(&upgrader->replies, view_of_string("/multistream/1.0.0\n"));
        return false;
    }
    if (upgrader->select.agreed == NULL)
        return true;
    if (upgrader->secure == NULL && !begin_security(upgrader, upgrader->select.agreed, error))
        return false;
    upgrader->state = UPGRADER_SHAKING_HANDS;
    return true;
}

// Consumes `text`.
static bool seal_reply(struct upgrader *upgrader, struct buffer *text, struct error *error)
{
    const bool ok =
        text->length == 0 || upgrader->secure->methods->seal(upgrader->secure, buffer_view(text),
                                                             &upgrader->replies, error);
    buffer_fini(text);
    return ok;
}

static bool shake_hands(struct upgrader *upgrader, struct view *input, struct error *error)
{
    struct secure *secure = upgrader->secure;
    if (!secure->methods->handshake(secure, input, &upgrader->replies, error))
        return false;
    if (!secure->established)
        return true;
    upgrader->peer = secure->peer;
    upgrader->state = secure->yamux_agreed ? UPGRADER_OPEN : UPGRADER_CHOOSING_MUXER;
    upgrader->select = (struct multistream){ 0 };
    struct buffer proposal = { 0 };
    if (upgrader->dialer && !secure->yamux_agreed)
        multistream_propose(&upgrader->select, muxers, false, &proposal);
    return seal_reply(upgrader, &proposal, error);
}

static bool choose_muxer(struct upgrader *upgrader, struct view *plain, struct error *error)
{
    struct buffer answer = { 0 };
    if (!multistream_receive(&upgrader->select, plain, find_among, (void *)muxers, &answer,
                             error)) {
        buffer_fini(&answer);
        return false;
    }
    if (upgrader->select.agreed != NULL)
        upgrader->state = UPGRADER_OPEN;
    return seal_reply(upgrader, &answer, error);
}

bool upgrader_read(struct upgrader *upgrader, struct view *input, struct span read_target,
                   struct view *plain, struct error *error)
{
    *plain = view_of(NULL, 0);
    if (upgrader->state == UPGRADER_CHOOSING_SECURITY && !choose_security(upgrader, input, error))
        return false;
    if (upgrader->state == UPGRADER_SHAKING_HANDS && !shake_hands(upgrader, input, error))
        return false;
    while (upgrader->state >= UPGRADER_CHOOSING_MUXER && plain->length == 0) {
        if (!upgrader->secure->methods->open(upgrader->secure, input, read_target,
                                             upgrader->context->scratch, plain, &upgrader->replies,
                                             error))
            return false;
        if (plain->length == 0)
            break;
        if (upgrader->state == UPGRADER_CHOOSING_MUXER && !choose_muxer(upgrader, plain, error))
            return false;
    }
    return true;
}

static size_t unsent_nonce_bytes(const struct upgrader *upgrader)
{
    return upgrader->context->private_swarm && !upgrader->nonce_sent ? PNET_NONCE_BYTES : 0;
}

void upgrader_begin_batch(struct upgrader *upgrader, struct error *error)
{
    struct buffer *output = &upgrader->context->output;
    upgrader->write_error = error;
    output->length = 0;
    buffer_append(output, view_of(upgrader->pnet.sending.nonce, unsent_nonce_bytes(upgrader)));
    buffer_append(output, buffer_view(&upgrader->replies));
    buffer_fini(&upgrader->replies);
}

static void seal(struct upgrader *upgrader, struct view plain)
{
    if (plain.length > 0 && upgrader->write_error != NULL &&
        !upgrader->secure->methods->seal(upgrader->secure, plain, &upgrader->context->output,
                                         upgrader->write_error))
        upgrader->write_error = NULL;
}

static void seal_gathered(struct upgrader *upgrader)
{
    seal(upgrader, buffer_view(&upgrader->context->gathered));
    upgrader->context->gathered.length = 0;
}

void upgrader_write(struct upgrader *upgrader, struct view plain)
{
    if (plain.length < GATHER_BYTES) {
        buffer_append(&upgrader->context->gathered, plain);
        return;
    }
    seal_gathered(upgrader);
    seal(upgrader, plain);
}

bool upgrader_end_batch(struct upgrader *upgrader, struct view *wire)
{
    const struct buffer *output = &upgrader->context->output;
    seal_gathered(upgrader);
    if (upgrader->context->private_swarm && output->length > 0) {
        const size_t clear = unsent_nonce_bytes(upgrader);
        pnet_encrypt(&upgrader->pnet,
                     (struct span){ output->data + clear, output->length - clear });
        upgrader->nonce_sent = true;
    }
    *wire = buffer_view(output);
    return upgrader->write_error != NULL;
}
