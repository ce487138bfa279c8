// Settings. Each has one name, in the configuration file, the environment and a flag; the later
// wins. Every failure here is STATUS_USAGE.
#pragma once

#include "exchange/routing/routing.h"
#include "runtime/base/log.h"
#include "runtime/base/string_list.h"

#include <jansson.h>

enum network_setting { NETWORK_PUBLIC, NETWORK_PRIVATE };
enum toggle { TOGGLE_AUTO, TOGGLE_ON, TOGGLE_OFF };
enum security_choice { OFFER_BOTH, OFFER_TLS, OFFER_NOISE };
enum api_auth { API_AUTH_TOKEN, API_AUTH_NONE };
enum origin { ORIGIN_DEFAULT, ORIGIN_FILE, ORIGIN_ENVIRONMENT, ORIGIN_FLAG };

enum { MAX_SETTINGS = 48, MAX_LIST_VALUES = 4096 };

// Text that is not set is NULL.
struct config {
    char *repo; // NULL if none is named and HOME has no room for one
    enum network_setting network;
    bool json, offline, discover, copy, swarm;
    uint64_t timeout_ms, deadline_ms;
    struct string_list peers, gateways, bootstrap, routers;

    uint64_t cache_bytes;
    uint64_t upload_rate, download_rate;
    uint64_t max_connections;
    enum security_choice security;
    enum toggle quic;
    char *dns_server;

    struct string_list listen, announce;
    struct string_list relays, relay_allowed;
    bool relay_service;
    enum toggle port_mapping, dht_server;
    enum provide provide;
    enum toggle mdns;
    char *http;
    struct string_list http_domains, http_sites;
    enum toggle http_fetch, metrics;
    char *api;
    enum api_auth api_auth;
    char *control_group;
    enum log_level log_level;
    enum log_format log_format;

    enum origin origins[MAX_SETTINGS]; // in the order of `settings`
    bool is_temporary;                 // the repository is for this command alone
    bool is_file_closed;               // it is another user's, and was not read
};

enum setting_kind {
    SETTING_SWITCH,
    SETTING_TEXT,
    SETTING_LIST,
    SETTING_CHOICE, // one of the words in `value`
    SETTING_COUNT,
    SETTING_SIZE,
    SETTING_RATE, // a size, which may end in "/s"
    SETTING_DURATION,
};

enum setting_scope {
    SCOPE_COMMAND, // concerns one command, or travels with its requests
    SCOPE_NODE,    // must agree with the node that is running
    SCOPE_DAEMON,  // the same, and a helper has no use for it
};

struct setting {
    const char *name;
    enum setting_kind kind;
    enum setting_scope scope;
    size_t offset;
    const char *value;         // its name in the help; NULL for a switch
    const char *default_value; // or NULL
    bool (*check)(const char *value, struct error *error);
    const char *help;
};

// Ends with a NULL name.
extern const struct setting settings[];
const struct setting *setting_find(const char *name);

void config_init(struct config *config);
void config_fini(struct config *config);
// Checks the value, and takes it unless a later origin has given one. One origin may add to a list.
MUST_CHECK bool config_set(struct config *config, const struct setting *setting, const char *value,
                           enum origin origin, struct error *error);
enum origin config_origin(const struct config *config, const char *name);
// In a form that is equal for equal values.
json_t *config_value(const struct config *config, const struct setting *setting);

// Reads the environment, finds the repository, and reads its file if it has one.
MUST_CHECK bool config_load(struct config *config, struct error *error);

// "true", "yes", "on", "1" and their opposites.
MUST_CHECK bool switch_parse(const char *text, bool *on, struct error *error);

static inline bool toggle_is_on(enum toggle toggle, bool if_auto)
{
    return toggle == TOGGLE_AUTO ? if_auto : toggle == TOGGLE_ON;
}
