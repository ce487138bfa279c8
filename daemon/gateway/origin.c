// https://specs.ipfs.tech/http-gateways/subdomain-gateway/
#include "daemon/gateway/origin.h"

#include "blockstore/ipld/multibase.h"
#include "exchange/p2p/address/multiaddr.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LABEL_BYTES = 63 };

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "-.abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool is_localhost(struct view name)
{
    return name.length == strlen("localhost") && text_ends_with(name, "localhost");
}

// Splits off a final ":PORT".
static struct view name_of(const char *text, const char **port)
{
    const char *colon = strrchr(text, ':');
    const bool has_port = colon != NULL && colon[1 + strspn(colon + 1, DIGITS)] == '\0';
    *port = has_port ? colon : text + strlen(text);
    return view_of(text, (size_t)(*port - text));
}

static bool socket_of(struct view name, const char *port, struct sockaddr_storage *socket)
{
    const bool is_ip6 = name.length > 2 && name.data[0] == '[' && text_ends_with(name, "]");
    const struct view ip = is_ip6 ? view_of(name.data + 1, name.length - 2) : name;
    char *text = memory_printf("/ip%d/%.*s/tcp/%s", is_ip6 ? 6 : 4, VIEW_PRINTF(ip), port);
    struct multiaddr address;
    struct error ignored;
    const bool is_valid = multiaddr_parse(view_of_string(text), &address, &ignored) &&
                          multiaddr_to_socket(&address, socket);
    free(text);
    return is_valid;
}

bool listen_address_parse(const char *text, struct sockaddr_storage *address, struct error *error)
{
    const char *port = NULL;
    const struct view name = name_of(text, &port);
    return (port[0] == ':' && socket_of(is_localhost(name) ? view_of_string("127.0.0.1") : name,
                                        port + 1, address)) ||
           FAIL(error, STATUS_USAGE,
                "cannot listen on \"%s\": use 127.0.0.1:8080, [::1]:8080, localhost:8080 or the "
                "like",
                text);
}

static enum host_kind kind_of(struct view name)
{
    struct sockaddr_storage socket;
    if (is_localhost(name))
        return HOST_LOCALHOST;
    if (text_ends_with(name, ".ipfs.localhost") || text_ends_with(name, ".ipns.localhost"))
        return strspn((const char *)name.data, NAME_CHARACTERS) == name.length ? HOST_SITE
                                                                               : HOST_FOREIGN;
    return socket_of(name, "0", &socket) && ip_scope_of((struct sockaddr *)&socket) == IP_LOOPBACK
               ? HOST_LOOPBACK
               : HOST_FOREIGN;
}

struct http_host http_host_of(const char *header)
{
    struct http_host host = { HOST_LOOPBACK, "", "" };
    if (header != NULL) {
        host.text = header;
        host.kind = kind_of(name_of(header, &host.port));
    }
    return host;
}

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
    return name[strspn(name, NAME_CHARACTERS)] == '\0';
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
