// https://github.com/multiformats/multiaddr. A struct multiaddr is made only by parsing or
// decoding, so the other functions can trust its components.
#include "exchange/p2p/address/multiaddr.h"

#include "blockstore/ipld/multibase.h"
#include "exchange/p2p/address/multiaddr_component.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { PATH_MAX_BYTES = 80 };

static const struct value_format {
    size_t bytes; // unless prefixed by its length
    bool prefixed;
    const char *description;
} value_formats[] = {
    [VALUE_NONE] = { 0, false, "nothing" },
    [VALUE_IP4] = { 4, false, "an IPv4 address" },
    [VALUE_IP6] = { 16, false, "an IPv6 address" },
    [VALUE_PORT] = { 2, false, "a port from 0 to 65535" },
    [VALUE_NAME] = { 0, true, "a host name" },
    [VALUE_PEER] = { 0, true, "a peer id" },
    [VALUE_HASH] = { 0, true, "a hash in multibase" },
    [VALUE_PATH] = { 0, true, "a path of letters, digits, \"-._~\" and %2F" },
};

static const struct protocol protocols[] = {
    { "ip4", CODE_IP4, VALUE_IP4 },
    { "ip6", CODE_IP6, VALUE_IP6 },
    { "tcp", CODE_TCP, VALUE_PORT },
    { "p2p", CODE_P2P, VALUE_PEER },
    { "ipfs", CODE_P2P, VALUE_PEER }, // the old name: read, never written
    { "dns", CODE_DNS, VALUE_NAME },
    { "dns4", CODE_DNS4, VALUE_NAME },
    { "dns6", CODE_DNS6, VALUE_NAME },
    { "dnsaddr", CODE_DNSADDR, VALUE_NAME },
    { "udp", CODE_UDP, VALUE_PORT },
    { "quic", 460, VALUE_NONE },
    { "quic-v1", CODE_QUIC_V1, VALUE_NONE },
    { "webtransport", 465, VALUE_NONE },
    { "certhash", 466, VALUE_HASH },
    { "webrtc-direct", 280, VALUE_NONE },
    { "webrtc", 281, VALUE_NONE },
    { "p2p-circuit", CODE_CIRCUIT, VALUE_NONE },
    { "tls", CODE_TLS, VALUE_NONE },
    { "sni", CODE_SNI, VALUE_NAME },
    { "noise", 454, VALUE_NONE },
    { "ws", CODE_WS, VALUE_NONE },
    { "wss", CODE_WSS, VALUE_NONE },
    { "http", CODE_HTTP, VALUE_NONE },
    { "https", CODE_HTTPS, VALUE_NONE },
    { "http-path", CODE_HTTP_PATH, VALUE_PATH },
    { "ip6zone", 42, VALUE_NAME },
    { "dccp", 33, VALUE_PORT },
    { "sctp", 132, VALUE_PORT },
    { "udt", 301, VALUE_NONE },
    { "utp", 302, VALUE_NONE },
    { "p2p-webrtc-star", 275, VALUE_NONE },
    { "p2p-webrtc-direct", 276, VALUE_NONE },
    { "p2p-websocket-star", 479, VALUE_NONE },
};

static const struct protocol *protocol_by_code(uint64_t code)
{
    for (size_t i = 0; i < COUNT_OF(protocols); i++)
        if (protocols[i].code == code)
            return &protocols[i];
    return NULL;
}

static const struct protocol *protocol_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(protocols); i++)
        if (strcasecmp(protocols[i].name, name) == 0)
            return &protocols[i];
    return NULL;
}

// Addresses are compared as bytes, so each may have only one encoding.
static bool take_unpadded_varint(struct view *input, uint64_t *value)
{
    const size_t before = input->length;
    return view_take_varint(input, value) && before - input->length == varint_length(*value);
}

bool component_take(struct view *input, struct component *component)
{
    uint64_t code = 0;
    if (!take_unpadded_varint(input, &code))
        return false;
    component->protocol = protocol_by_code(code);
    if (component->protocol == NULL)
        return false;
    const struct value_format *format = &value_formats[component->protocol->value];
    uint64_t length = format->bytes;
    return (!format->prefixed || take_unpadded_varint(input, &length)) &&
           view_take(input, length, &component->value);
}

// Names and paths go into URLs and DNS queries, so they hold nothing that means something there.
static bool is_plain(struct view name, const char *punctuation, size_t max_bytes)
{
    for (size_t i = 0; i < name.length; i++)
        if (name.data[i] == '\0' ||
            (!isalnum(name.data[i]) && strchr(punctuation, name.data[i]) == NULL))
            return false;
    return name.length > 0 && name.length <= max_bytes;
}

static bool is_valid(struct component component)
{
    struct peer_id id;
    struct error ignored;
    switch (component.protocol->value) {
    case VALUE_NAME:
        return is_plain(component.value, "-._", DNS_NAME_MAX_BYTES);
    case VALUE_PATH:
        return is_plain(component.value, "-._~/", PATH_MAX_BYTES);
    case VALUE_PEER:
        return peer_id_decode(component.value, &id, &ignored);
    case VALUE_HASH:
        return component.value.length > 0;
    default:
        return true;
    }
}

bool multiaddr_decode(struct view bytes, struct multiaddr *address, struct error *error)
{
    if (bytes.length == 0 || bytes.length > MULTIADDR_MAX_BYTES)
        return FAIL(error, STATUS_INVALID, "an address of %zu bytes", bytes.length);
    struct component component;
    for (struct view rest = bytes; rest.length > 0;)
        if (!component_take(&rest, &component) || !is_valid(component))
            return FAIL(error, STATUS_INVALID,
                        "a malformed address, or one of an unknown protocol");
    *address = (struct multiaddr){ .length = (uint16_t)bytes.length };
    memcpy(address->bytes, bytes.data, bytes.length);
    return true;
}

static bool parse_value(enum value_kind kind, const char *text, struct buffer *value)
{
    struct error ignored;
    struct peer_id id;
    uint64_t port = 0;
    switch (kind) {
    case VALUE_IP4:
    case VALUE_IP6: {
        uint8_t *ip = buffer_reserve(value, value_formats[kind].bytes);
        value->length = value_formats[kind].bytes;
        return inet_pton(kind == VALUE_IP4 ? AF_INET : AF_INET6, text, ip) == 1;
    }
    case VALUE_PORT:
        if (!text_to_count(text, &port, &ignored) || port > UINT16_MAX)
            return false;
        buffer_append_big_endian(value, 2, port);
        return true;
    case VALUE_PEER:
        if (!peer_id_parse(view_of_string(text), &id, &ignored))
            return false;
        buffer_append(value, peer_id_bytes(&id));
        return true;
    case VALUE_HASH:
        return multibase_decode(view_of_string(text), value);
    case VALUE_PATH:
        for (bool is_slash = false; *text != '\0'; text += is_slash ? strlen("%2F") : 1) {
            is_slash = strncasecmp(text, "%2F", strlen("%2F")) == 0;
            buffer_append_byte(value, is_slash ? '/' : (uint8_t)*text);
        }
        return true;
    default:
        buffer_append(value, view_of_string(text));
        return true;
    }
}

// Takes the protocol's value, if it has one, from the words that are left.
static bool parse_component(const char *name, char **words, struct buffer *out, struct error *error)
{
    const struct protocol *protocol = protocol_by_name(name);
    if (protocol == NULL)
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a known protocol", name);
    buffer_append_varint(out, protocol->code);
    if (protocol->value == VALUE_NONE)
        return true;

    const struct value_format *format = &value_formats[protocol->value];
    const char *text = strsep(words, "/");
    if (text == NULL)
        return FAIL(error, STATUS_USAGE, "/%s must be followed by %s", name, format->description);
    struct buffer value = { 0 };
    const bool parsed = parse_value(protocol->value, text, &value) &&
                        is_valid((struct component){ protocol, buffer_view(&value) });
    (format->prefixed ? buffer_append_prefixed : buffer_append)(out, buffer_view(&value));
    buffer_fini(&value);
    return parsed || FAIL(error, STATUS_USAGE, "\"%s\" is not %s", text, format->description);
}

static bool parse_components(struct view text, struct buffer *out, struct error *error)
{
    while (text.length > 0 && text.data[text.length - 1] == '/')
        text.length--;
    if (text.length == 0 || text.data[0] != '/' || memchr(text.data, 0, text.length) != NULL)
        return FAIL(error, STATUS_USAGE, "expected one like /ip4/192.0.2.1/tcp/4001/p2p/PEER_ID");
    struct multiaddr_text copy;
    const bool fits = text.length < sizeof copy.text;
    if (fits) {
        snprintf(copy.text, sizeof copy.text, "%.*s", VIEW_PRINTF(text));
        for (char *words = copy.text + 1; words != NULL;)
            if (!parse_component(strsep(&words, "/"), &words, out, error))
                return false;
    }
    return (fits && out->length <= MULTIADDR_MAX_BYTES) ||
           FAIL(error, STATUS_USAGE, "it is too long");
}

bool multiaddr_parse(struct view text, struct multiaddr *address, struct error *error)
{
    text = text_trim(text);
    struct buffer bytes = { 0 };
    const bool parsed = parse_components(text, &bytes, error) &&
                        multiaddr_decode(buffer_view(&bytes), address, error);
    buffer_fini(&bytes);
    return parsed || FAIL_WITHIN(error, "\"%.*s\" is not a multiaddr", VIEW_PRINTF(text));
}

bool multiaddr_parse_dnsaddr(struct view text, struct multiaddr *address)
{
    struct view prefix;
    struct error ignored;
    return view_take(&text, strlen(DNSADDR_PREFIX), &prefix) &&
           view_equal(prefix, view_of_string(DNSADDR_PREFIX)) &&
           multiaddr_parse(text, address, &ignored);
}

void component_format_value(struct component component, char *out, size_t capacity)
{
    const struct view value = component.value;
    struct peer_id id = { .length = (uint8_t)value.length };
    switch (component.protocol->value) {
    case VALUE_IP4:
    case VALUE_IP6:
        inet_ntop(value.length == 4 ? AF_INET : AF_INET6, value.data, out, (socklen_t)capacity);
        break;
    case VALUE_PORT:
        snprintf(out, capacity, "%u", port_of(value));
        break;
    case VALUE_PEER:
        memcpy(id.bytes, value.data, value.length);
        snprintf(out, capacity, "%s", peer_id_format(&id).text);
        break;
    case VALUE_HASH:
        out[0] = 'u';
        sodium_bin2base64(out + 1, capacity - 1, value.data, value.length,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING);
        break;
    case VALUE_PATH:
        for (size_t i = 0, at = 0; i < value.length && at < capacity; i++)
            at += (size_t)snprintf(out + at, capacity - at, value.data[i] == '/' ? "%%2F" : "%c",
                                   value.data[i]);
        break;
    default:
        snprintf(out, capacity, "%.*s", VIEW_PRINTF(value));
    }
}

struct multiaddr_text multiaddr_format(const struct multiaddr *address)
{
    struct buffer text = { 0 };
    struct multiaddr_text result;
    struct component component;
    for (struct view rest = multiaddr_bytes(address); component_take(&rest, &component);) {
        component_format_value(component, result.text, sizeof result.text);
        buffer_printf(&text, "/%s%s%s", component.protocol->name,
                      component.protocol->value == VALUE_NONE ? "" : "/", result.text);
    }
    snprintf(result.text, sizeof result.text, "%s", buffer_string(&text));
    buffer_fini(&text);
    return result;
}

struct view multiaddr_bytes(const struct multiaddr *address)
{
    return view_of(address->bytes, address->length);
}

bool multiaddr_take_peer(struct multiaddr *address, struct peer_id *id)
{
    struct view rest = multiaddr_bytes(address);
    struct component last = { 0 };
    size_t last_length = 0;
    while (rest.length > 0) {
        last_length = rest.length;
        if (!component_take(&rest, &last))
            return false;
    }
    struct error ignored;
    if (last.protocol == NULL || last.protocol->code != CODE_P2P ||
        !peer_id_decode(last.value, id, &ignored))
        return false;
    address->length = (uint16_t)(address->length - last_length);
    memset(address->bytes + address->length, 0, last_length);
    return true;
}
