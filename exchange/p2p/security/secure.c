#include "exchange/p2p/security/secure.h"

void secure_init(struct secure *secure, const struct secure_methods *methods,
                 const struct peer_id *dialled)
{
    *secure = (struct secure){ .methods = methods, .dialer = dialled != NULL };
    if (dialled != NULL)
        secure->peer = *dialled;
}

static struct buffer statement(const char *prefix, struct view handshake_key)
{
    struct buffer message = { 0 };
    buffer_append(&message, view_of_string(prefix));
    buffer_append(&message, handshake_key);
    return message;
}

void secure_vouch(const struct identity *identity, const char *prefix, struct view handshake_key,
                  uint8_t signature[static ED25519_SIGNATURE_BYTES])
{
    struct buffer message = statement(prefix, handshake_key);
    identity_sign(identity, buffer_view(&message), signature);
    buffer_fini(&message);
}

bool secure_authenticate(struct secure *secure, struct view identity_key, const char *prefix,
                         struct view handshake_key, struct view signature, struct error *error)
{
    struct buffer message = statement(prefix, handshake_key);
    const bool vouched = public_key_verify(identity_key, buffer_view(&message), signature, error);
    buffer_fini(&message);
    if (!vouched)
        return false;
    const struct peer_id proven = peer_id_of_key(identity_key);
    if (secure->dialer && !peer_id_equal(&proven, &secure->peer))
        return FAIL(error, STATUS_INVALID, "wrong peer id: the peer there is %s",
                    peer_id_format(&proven).text);
    secure->peer = proven;
    return true;
}
