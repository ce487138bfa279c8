// The parts of a multiaddr, for the files that look inside one.
#pragma once

#include "runtime/base/bytes.h"

enum protocol_code {
    CODE_IP4 = 4,
    CODE_TCP = 6,
    CODE_IP6 = 41,
    CODE_DNS = 53,
    CODE_DNS4 = 54,
    CODE_DNS6 = 55,
    CODE_DNSADDR = 56,
    CODE_UDP = 273,
    CODE_CIRCUIT = 290,
    CODE_P2P = 421,
    CODE_HTTPS = 443,
    CODE_TLS = 448,
    CODE_SNI = 449,
    CODE_QUIC_V1 = 461,
    CODE_WS = 477,
    CODE_WSS = 478,
    CODE_HTTP = 480,
    CODE_HTTP_PATH = 481,
};

enum value_kind {
    VALUE_NONE,
    VALUE_IP4,
    VALUE_IP6,
    VALUE_PORT,
    VALUE_NAME,
    VALUE_PEER,
    VALUE_HASH,
    VALUE_PATH,
};

struct protocol {
    const char *name;
    uint32_t code;
    enum value_kind value;
};

struct component {
    const struct protocol *protocol;
    struct view value;
};

MUST_CHECK bool component_take(struct view *input, struct component *component);
void component_format_value(struct component component, char *out, size_t capacity);

static inline uint16_t port_of(struct view value)
{
    return (uint16_t)(value.data[0] << 8 | value.data[1]);
}
