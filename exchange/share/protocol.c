#include "exchange/share/protocol.h"

#include <sodium.h>

void share_proof(const uint8_t secret[static TICKET_SECRET_BYTES], const struct peer_id *sender,
                 const struct peer_id *receiver, uint8_t proof[static SHARE_PROOF_BYTES])
{
    struct buffer text = { 0 };
    buffer_append_prefixed(&text, view_of_string(SHARE_PROTOCOL));
    buffer_append_prefixed(&text, peer_id_bytes(sender));
    buffer_append_prefixed(&text, peer_id_bytes(receiver));
    crypto_generichash(proof, SHARE_PROOF_BYTES, text.data, text.length, secret,
                       TICKET_SECRET_BYTES);
    buffer_fini(&text);
}
