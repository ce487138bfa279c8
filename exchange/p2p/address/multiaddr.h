// Multiaddrs, held in their binary form. Every usual protocol parses, so that an error can name a
// transport that we lack.
#pragma once

#include "exchange/p2p/identity/identity.h"
#include "runtime/net/ip_scope.h"
#include "runtime/net/socket_address.h"

enum { MULTIADDR_MAX_BYTES = 320, PEER_MAX_ADDRESSES = 16 };

struct multiaddr {
    uint16_t length;
    uint8_t bytes[MULTIADDR_MAX_BYTES];
};

struct multiaddr_text {
    char text[2 * MULTIADDR_MAX_BYTES];
};

// Fails with STATUS_USAGE.
MUST_CHECK bool multiaddr_parse(struct view text, struct multiaddr *address, struct error *error);
MUST_CHECK bool multiaddr_decode(struct view bytes, struct multiaddr *address, struct error *error);
struct multiaddr_text multiaddr_format(const struct multiaddr *address);
struct view multiaddr_bytes(const struct multiaddr *address);

// A TXT record of DNS or mDNS.
#define DNSADDR_PREFIX "dnsaddr="
MUST_CHECK bool multiaddr_parse_dnsaddr(struct view text, struct multiaddr *address);

// Removes a final /p2p/ID, if there is one.
bool multiaddr_take_peer(struct multiaddr *address, struct peer_id *id);

// Both may end in /p2p/ID. The first is HOST/tcp/PORT, the second /dnsaddr/NAME.
bool multiaddr_is_tcp(const struct multiaddr *address);
bool multiaddr_is_dnsaddr(const struct multiaddr *address);
// The name of its transport, such as "quic-v1" or "p2p-circuit".
const char *multiaddr_outermost_protocol(const struct multiaddr *address);

// The IP that it starts with, whatever transport follows; the port is 0. Decide policy by this.
MUST_CHECK bool multiaddr_ip(const struct multiaddr *address, struct sockaddr_storage *ip);
// Of that IP. A name counts as public.
enum ip_scope multiaddr_scope(const struct multiaddr *address);
// Puts an IP in place of the first component, which is an IP or a name. False if it does not fit.
MUST_CHECK bool multiaddr_set_ip(struct multiaddr *address, const struct sockaddr *ip);

// For /ip4/../tcp/.. and /ip6/../tcp/.. alone.
MUST_CHECK bool multiaddr_to_socket(const struct multiaddr *address,
                                    struct sockaddr_storage *socket);
struct multiaddr multiaddr_of_socket(const struct sockaddr *socket);

// The same protocols at another IP and port. It must start with an IP, and /tcp or /udp.
struct multiaddr multiaddr_at_socket(const struct multiaddr *address,
                                     const struct sockaddr *socket);

enum endpoint_kind { ENDPOINT_IP, ENDPOINT_DNS, ENDPOINT_DNSADDR };
enum { DNS_NAME_MAX_BYTES = 253 };

// Where an address starts, whatever transport follows.
struct endpoint {
    enum endpoint_kind kind;
    int family;                        // AF_INET or AF_INET6; AF_UNSPEC for /dns and /dnsaddr
    char name[DNS_NAME_MAX_BYTES + 1]; // the DNS name, or the IP as text
    uint16_t port;                     // 0 unless /tcp comes next
    struct sockaddr_storage socket;    // for ENDPOINT_IP: the IP and that port
};

// False unless it starts with /ip4, /ip6, /dns, /dns4, /dns6 or /dnsaddr.
MUST_CHECK bool multiaddr_endpoint(const struct multiaddr *address, struct endpoint *endpoint);

// HOST/udp/PORT/quic-v1. The endpoint gets that port.
MUST_CHECK bool multiaddr_quic(const struct multiaddr *address, struct endpoint *endpoint);

struct websocket_address {
    struct endpoint endpoint;
    bool has_tls;
    char server_name[DNS_NAME_MAX_BYTES + 1]; // that of /sni, else the endpoint's
};

// HOST/tcp/PORT, then /ws, /wss, /tls/ws or /tls/sni/NAME/ws.
MUST_CHECK bool multiaddr_websocket(const struct multiaddr *address,
                                    struct websocket_address *parts);
// The IP that an AutoTLS name spells out, as 192-0-2-7.PEER.libp2p.direct does.
MUST_CHECK bool endpoint_autotls_ip(const struct endpoint *endpoint, struct sockaddr_storage *ip);

// "https://host:port" for an address that ends in /https or /tls/http, "http://host:port" for
// /http, then any /http-path.
MUST_CHECK bool multiaddr_http_url(const struct multiaddr *address, struct multiaddr_text *url);
