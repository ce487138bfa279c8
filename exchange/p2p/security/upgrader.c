#include "exchange/p2p/security/upgrader.h"

#include "exchange/p2p/security/noise.h"
#include "exchange/p2p/security/tls.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

// Smaller pieces share records; larger ones are encrypted from where they lie.
enum { GATHER_BYTES = 16 * KIB };

static const char tls_protocol[] = "/tls/1.0.0";
static const char noise_protocol[] = "/noise";
static const char *const muxers[] = { YAMUX_PROTOCOL, NULL };

void upgrader_context_init(struct upgrader_context *context, const struct host_options *options)
{
    // Picks the ciphers' fastest implementations.
    if (sodium_init() < 0)
        abort();
    *context = (struct upgrader_context){
        .identity = *options->identity,
        .security = options->security,
        .private_swarm = options->swarm_key != NULL,
        .scratch = memory_allocate(SECURE_SCRATCH_BYTES),
    };
    if (options->swarm_key != NULL)
        memcpy(context->swarm_key, options->swarm_key, SWARM_KEY_BYTES);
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

void upgrader_init(struct upgrader *tunnel, struct upgrader_context *context,
                   const struct peer_id *dialled)
{
    *tunnel = (struct upgrader){ .context = context, .dialer = dialled != NULL };
    if (context->private_swarm)
        pnet_init(&tunnel->pnet, context->swarm_key);
    if (dialled != NULL) {
        tunnel->peer = *dialled;
        multistream_propose(&tunnel->select, security_protocols(context), false, &tunnel->replies);
    }
}

void upgrader_fini(struct upgrader *tunnel)
{
    multistream_fini(&tunnel->select);
    buffer_fini(&tunnel->replies);
    if (tunnel->secure != NULL)
        tunnel->secure->methods->free(tunnel->secure);
}

struct view upgrader_receive(struct upgrader *tunnel, struct span wire)
{
    return tunnel->context->private_swarm ? pnet_decrypt(&tunnel->pnet, wire)
                                          : view_of(wire.data, wire.length);
}

static bool choose_security(struct upgrader *tunnel, struct view *input, struct error *error)
{
    struct upgrader_context *context = tunnel->context;
    if (!multistream_receive(&tunnel->select, input, find_among,
                             (void *)security_protocols(context), &tunnel->replies, error)) {
        if (!tunnel->select.header_seen)
            error_prefix(error, "not a libp2p peer, or its swarm key differs");
        return false;
    }
    if (tunnel->select.agreed == NULL)
        return true;

    const struct peer_id *dialled = tunnel->dialer ? &tunnel->peer : NULL;
    tunnel->security = tunnel->select.agreed == tls_protocol ? SECURITY_TLS : SECURITY_NOISE;
    if (tunnel->security == SECURITY_NOISE) {
        tunnel->secure = noise_new(&context->identity, dialled);
    } else {
        if (context->tls == NULL)
            context->tls = tls_context_new(&context->identity, error);
        if (context->tls == NULL)
            return false;
        tunnel->secure = tls_new(context->tls, dialled);
    }
    tunnel->state = UPGRADER_SHAKING_HANDS;
    return true;
}

// Consumes `text`.
static bool seal_reply(struct upgrader *tunnel, struct buffer *text, struct error *error)
{
    const bool ok =
        text->length == 0 ||
        tunnel->secure->methods->seal(tunnel->secure, buffer_view(text), &tunnel->replies, error);
    buffer_fini(text);
    return ok;
}

static bool shake_hands(struct upgrader *tunnel, struct view *input, struct error *error)
{
    struct secure *secure = tunnel->secure;
    if (!secure->methods->handshake(secure, input, &tunnel->replies, error))
        return false;
    if (!secure->established)
        return true;
    tunnel->peer = secure->peer;
    tunnel->state = secure->yamux_agreed ? UPGRADER_OPEN : UPGRADER_CHOOSING_MUXER;
    tunnel->select = (struct multistream){ 0 };
    struct buffer proposal = { 0 };
    if (tunnel->dialer && !secure->yamux_agreed)
        multistream_propose(&tunnel->select, muxers, false, &proposal);
    return seal_reply(tunnel, &proposal, error);
}

static bool choose_muxer(struct upgrader *tunnel, struct view *plain, struct error *error)
{
    struct buffer answer = { 0 };
    if (!multistream_receive(&tunnel->select, plain, find_among, (void *)muxers, &answer, error)) {
        buffer_fini(&answer);
        return false;
    }
    if (tunnel->select.agreed != NULL)
        tunnel->state = UPGRADER_OPEN;
    return seal_reply(tunnel, &answer, error);
}

bool upgrader_read(struct upgrader *tunnel, struct view *input, struct span landing,
                   struct view *plain, struct error *error)
{
    *plain = view_of(NULL, 0);
    if (tunnel->state == UPGRADER_CHOOSING_SECURITY && !choose_security(tunnel, input, error))
        return false;
    if (tunnel->state == UPGRADER_SHAKING_HANDS && !shake_hands(tunnel, input, error))
        return false;
    while (tunnel->state >= UPGRADER_CHOOSING_MUXER && plain->length == 0) {
        if (!tunnel->secure->methods->open(tunnel->secure, input, landing, tunnel->context->scratch,
                                           plain, &tunnel->replies, error))
            return false;
        if (plain->length == 0)
            break;
        if (tunnel->state == UPGRADER_CHOOSING_MUXER && !choose_muxer(tunnel, plain, error))
            return false;
    }
    return true;
}

static size_t unsent_nonce_bytes(const struct upgrader *tunnel)
{
    return tunnel->context->private_swarm && !tunnel->nonce_sent ? PNET_NONCE_BYTES : 0;
}

void upgrader_begin_batch(struct upgrader *tunnel, struct error *error)
{
    struct buffer *output = &tunnel->context->output;
    tunnel->write_error = error;
    output->length = 0;
    buffer_append(output, view_of(tunnel->pnet.sending.nonce, unsent_nonce_bytes(tunnel)));
    buffer_append(output, buffer_view(&tunnel->replies));
    buffer_fini(&tunnel->replies);
}

static void seal(struct upgrader *tunnel, struct view plain)
{
    if (plain.length > 0 && tunnel->write_error != NULL &&
        !tunnel->secure->methods->seal(tunnel->secure, plain, &tunnel->context->output,
                                       tunnel->write_error))
        tunnel->write_error = NULL;
}

static void seal_gathered(struct upgrader *tunnel)
{
    seal(tunnel, buffer_view(&tunnel->context->gathered));
    tunnel->context->gathered.length = 0;
}

void upgrader_write(struct upgrader *tunnel, struct view plain)
{
    if (plain.length < GATHER_BYTES) {
        buffer_append(&tunnel->context->gathered, plain);
        return;
    }
    seal_gathered(tunnel);
    seal(tunnel, plain);
}

bool upgrader_end_batch(struct upgrader *tunnel, struct view *wire)
{
    const struct buffer *output = &tunnel->context->output;
    seal_gathered(tunnel);
    if (tunnel->context->private_swarm && output->length > 0) {
        const size_t clear = unsent_nonce_bytes(tunnel);
        pnet_encrypt(&tunnel->pnet, (struct span){ output->data + clear, output->length - clear });
        tunnel->nonce_sent = true;
    }
    *wire = buffer_view(output);
    return tunnel->write_error != NULL;
}
