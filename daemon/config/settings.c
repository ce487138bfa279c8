// The table of settings, and what each accepts.
#include "daemon/config/config.h"

#include "exchange/exchange.h"
#include "exchange/http/gateway_source.h"
#include "exchange/p2p/address/circuit_address.h"
#include "exchange/p2p/transport/transport.h"
#include "runtime/base/text.h"
#include "runtime/net/host_port.h"

#include <arpa/inet.h>
#include <assert.h>
#include <ctype.h>
#include <string.h>

static bool check_peer(const char *value, struct error *error)
{
    struct peer_address peer;
    return peer_address_parse(value, &peer, error);
}

static bool check_relay(const char *value, struct error *error)
{
    struct peer_address peer;
    return peer_address_parse(value, &peer, error) &&
           ((peer.id.length > 0 && !multiaddr_is_relayed(&peer.address)) ||
            FAIL(error, STATUS_USAGE, "%s is not the relay's own address, ending in /p2p/ID",
                 value));
}

static bool check_peer_id(const char *value, struct error *error)
{
    struct peer_id id;
    if (peer_id_parse(view_of_string(value), &id, error))
        return true;
    error->status = STATUS_USAGE;
    return false;
}

static bool check_multiaddr(const char *value, struct error *error)
{
    struct multiaddr address;
    return multiaddr_parse(view_of_string(value), &address, error);
}

static bool check_listen(const char *value, struct error *error)
{
    struct multiaddr address;
    if (!multiaddr_parse(view_of_string(value), &address, error))
        return false;
    return transport_for_listening(&address) != NULL || transport_why_off(&address) != NULL ||
           FAIL(error, STATUS_USAGE, "cannot listen on %s: use " LISTEN_FORMS, value);
}

static bool check_http(const char *value, struct error *error)
{
    struct sockaddr_storage socket;
    return listen_address_parse(value, &socket, error);
}

static bool check_api(const char *value, struct error *error)
{
    struct sockaddr_storage socket;
    return api_address_parse(value, &socket, error);
}

static bool check_domain(const char *value, struct error *error)
{
    const size_t length = strspn(value, HOST_NAME_CHARACTERS);
    return (length > 0 && value[length] == '\0' && value[0] != '.' && value[length - 1] != '.') ||
           FAIL(error, STATUS_USAGE, "\"%s\" is not a bare domain, such as example.com", value);
}

static bool check_dns_server(const char *value, struct error *error)
{
    struct sockaddr_storage socket;
    return inet_pton(AF_INET, value, &socket) == 1 || inet_pton(AF_INET6, value, &socket) == 1 ||
           (!isalpha((unsigned char)value[0]) && listen_address_parse(value, &socket, error)) ||
           FAIL(error, STATUS_USAGE, "\"%s\" is not an address such as 192.0.2.53 or [::1]:5353",
                value);
}

static bool check_timeout(const char *value, struct error *error)
{
    uint64_t duration_ms = 0;
    if (!text_to_duration(value, &duration_ms, error))
        return false;
    return duration_ms > 0 || FAIL(error, STATUS_USAGE, "it cannot be 0: every lookup must end");
}

static bool check_connections(const char *value, struct error *error)
{
    uint64_t count = 0;
    if (!text_to_count(value, &count, error))
        return false;
    return (count >= 1 && count <= 100000) ||
           FAIL(error, STATUS_USAGE, "it must be from 1 to 100000");
}

#define AT(member) offsetof(struct config, member)

// clang-format off
const struct setting settings[] = {
    { "repo", SETTING_TEXT, SCOPE_COMMAND, AT(repo), "DIR", NULL, NULL,
      "The repository; by default $XDG_DATA_HOME/blockfetch" },
    { "json", SETTING_SWITCH, SCOPE_COMMAND, AT(json), NULL, NULL, NULL,
      "Results, progress and errors as lines of JSON" },
    { "network", SETTING_CHOICE, SCOPE_COMMAND, AT(network), "public|private", "public", NULL,
      "Private contacts only what is named" },
    { "offline", SETTING_SWITCH, SCOPE_COMMAND, AT(offline), NULL, NULL, NULL,
      "Use the store alone; a missing block fails at once" },
    { "timeout", SETTING_DURATION, SCOPE_COMMAND, AT(timeout_ms), "DURATION", "30s", check_timeout,
      "How long to look for one block" },
    { "deadline", SETTING_DURATION, SCOPE_COMMAND, AT(deadline_ms), "DURATION", NULL, NULL,
      "A bound on the whole command" },
    { "peer", SETTING_LIST, SCOPE_COMMAND, AT(peers), "MULTIADDR", NULL, check_peer,
      "Fetch from this peer; repeatable" },
    { "gateway", SETTING_LIST, SCOPE_COMMAND, AT(gateways), "URL", NULL, http_url_check,
      "Fetch from this trustless gateway; repeatable" },
    { "discover", SETTING_SWITCH, SCOPE_COMMAND, AT(discover), NULL, NULL, NULL,
      "Look for providers beside --peer and --gateway" },
    { "bootstrap", SETTING_LIST, SCOPE_COMMAND, AT(bootstrap), "MULTIADDR", NULL, check_peer,
      "Enter the DHT at this peer; repeatable" },
    { "router", SETTING_LIST, SCOPE_COMMAND, AT(routers), "URL", NULL, http_url_check,
      "Ask this delegated router; repeatable" },
    { "swarm", SETTING_SWITCH, SCOPE_COMMAND, AT(swarm), NULL, NULL, NULL,
      "Trade blocks with others that fetch the same root" },
    { "copy", SETTING_SWITCH, SCOPE_COMMAND, AT(copy), NULL, NULL, NULL,
      "Cache a copy of what get saves, not where it lies" },

    { "cache-size", SETTING_SIZE, SCOPE_NODE, AT(cache_bytes), "SIZE", "10GiB", NULL,
      "Hard bound on blocks that are not pinned" },
    { "upload-rate", SETTING_RATE, SCOPE_NODE, AT(upload_rate), "SIZE", NULL, NULL,
      "Most bytes served to peers a second; 0 is unlimited" },
    { "download-rate", SETTING_RATE, SCOPE_NODE, AT(download_rate), "SIZE", NULL, NULL,
      "Most bytes fetched a second; 0 is unlimited" },
    { "max-connections", SETTING_COUNT, SCOPE_NODE, AT(max_connections), "N", "512", check_connections,
      "Most connections to peers" },
    { "security", SETTING_CHOICE, SCOPE_NODE, AT(security), "both|tls|noise", "both", NULL,
      "Encryption to offer; TLS is preferred" },
    { "quic", SETTING_CHOICE, SCOPE_NODE, AT(quic), "auto|true|false", "auto", NULL,
      "Use QUIC; auto: with ngtcp2 1.11 or later" },
    { "dns-server", SETTING_TEXT, SCOPE_NODE, AT(dns_server), "IP[:PORT]", NULL, check_dns_server,
      "Ask this DNS server instead of the system's" },

    { "listen", SETTING_LIST, SCOPE_NODE, AT(listen), "MULTIADDR", NULL, check_listen,
      "Accept peers here instead of TCP 4101; repeatable" },
    { "announce", SETTING_LIST, SCOPE_DAEMON, AT(announce), "MULTIADDR", NULL, check_multiaddr,
      "An address at which others reach us; repeatable" },
    { "relay", SETTING_LIST, SCOPE_DAEMON, AT(relays), "MULTIADDR", NULL, check_relay,
      "Be reachable through this relay; repeatable" },
    { "relay-service", SETTING_SWITCH, SCOPE_DAEMON, AT(relay_service), NULL, NULL, NULL,
      "Be a relay for peers behind NAT" },
    { "relay-allow", SETTING_LIST, SCOPE_DAEMON, AT(relay_allowed), "PEER_ID", NULL, check_peer_id,
      "Relay without limits for this peer; repeatable" },
    { "port-mapping", SETTING_CHOICE, SCOPE_DAEMON, AT(port_mapping), "auto|true|false", "auto", NULL,
      "Map ports on the router; auto: if public" },
    { "dht-server", SETTING_CHOICE, SCOPE_DAEMON, AT(dht_server), "auto|true|false", "auto", NULL,
      "Serve the public DHT; auto: once reachable" },
    { "provide", SETTING_CHOICE, SCOPE_DAEMON, AT(provide), "roots|all|off", "roots", NULL,
      "Announce pinned roots, all blocks or nothing" },
    { "mdns", SETTING_CHOICE, SCOPE_NODE, AT(mdns), "auto|true|false", "auto", NULL,
      "Find peers on the LAN; auto: unless private" },
    { "http", SETTING_TEXT, SCOPE_DAEMON, AT(http), "HOST:PORT", NULL, check_http,
      "Serve the HTTP gateway here" },
    { "http-fetch", SETTING_CHOICE, SCOPE_DAEMON, AT(http_fetch), "auto|true|false", "auto", NULL,
      "The gateway may fetch; auto: on loopback" },
    { "http-domain", SETTING_LIST, SCOPE_DAEMON, AT(http_domains), "DOMAIN", NULL, check_domain,
      "Serve CID.ipfs.DOMAIN there; repeatable" },
    { "http-site", SETTING_LIST, SCOPE_DAEMON, AT(http_sites), "DOMAIN", NULL, check_domain,
      "Serve this DNSLink site there; repeatable" },
    { "metrics", SETTING_CHOICE, SCOPE_DAEMON, AT(metrics), "auto|true|false", "auto", NULL,
      "Serve /metrics there; auto: on loopback" },
    { "api", SETTING_TEXT, SCOPE_DAEMON, AT(api), "HOST:PORT|/unix/PATH", NULL, check_api,
      "Serve Kubo's RPC API and a pinning service" },
    { "api-auth", SETTING_CHOICE, SCOPE_DAEMON, AT(api_auth), "token|none", "token", NULL,
      "What the API asks for on TCP; none: loopback" },
    { "control-group", SETTING_TEXT, SCOPE_DAEMON, AT(control_group), "GROUP", NULL, NULL,
      "Let this group's users command the daemon" },
    { "log-level", SETTING_CHOICE, SCOPE_DAEMON, AT(log_level), "off|error|warn|info|debug", "info", NULL,
      "The most detailed events to log" },
    { "log-format", SETTING_CHOICE, SCOPE_DAEMON, AT(log_format), "text|json", "text", NULL,
      "The form of log lines" },
    { 0 },
};
// clang-format on

static_assert(COUNT_OF(settings) <= MAX_SETTINGS, "config.origins is too short");

const struct setting *setting_find(const char *name)
{
    for (const struct setting *setting = settings; setting->name != NULL; setting++) {
        if (strcmp(setting->name, name) == 0)
            return setting;
    }
    return NULL;
}
