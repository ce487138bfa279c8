// https://specs.ipfs.tech/http-gateways/subdomain-gateway/
#include "daemon/gateway/origin.h"

#include "blockstore/ipld/multibase.h"
#include "exchange/p2p/identity/identity.h"

#include <ctype.h>
#include <string.h>

enum { MAX_LABEL_BYTES = 63 };

// A key is a CID in base 36. A domain's hyphens are doubled, and its dots become hyphens.
static bool append_name_label(const char *name, struct buffer *out)
{
    struct peer_id key;
    struct error ignored;
    if (peer_id_parse(view_of_string(name), &key, &ignored)) {
        struct buffer cid = { 0 };
        buffer_append_varint(&cid, 1);
        buffer_append_varint(&cid, CODEC_LIBP2P_KEY);
        buffer_append(&cid, peer_id_bytes(&key));
        buffer_append_byte(out, BASE_36);
        base_encode(BASE_36, buffer_view(&cid), out);
        buffer_fini(&cid);
        return true;
    }
    for (const char *at = name; *at != '\0'; at++) {
        if (*at == '-')
            buffer_append_byte(out, '-');
        buffer_append_byte(out, *at == '.' ? '-' : (uint8_t)tolower((uint8_t)*at));
    }
    return name[strspn(name, HOST_NAME_CHARACTERS)] == '\0';
}

bool site_host_of(const struct ref *ref, struct buffer *out)
{
    const size_t start = out->length;
    if (ref->name == NULL) {
        const struct cid root = cid_with_codec(&ref->root, ref->root.codec);
        buffer_printf(out, "%s", cid_format(&root).text);
    } else if (!append_name_label(ref->name, out)) {
        return false;
    }
    const bool fits = out->length - start <= MAX_LABEL_BYTES;
    buffer_printf(out, ".%s.localhost", ref->name == NULL ? "ipfs" : "ipns");
    return fits;
}
