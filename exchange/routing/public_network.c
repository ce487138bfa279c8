#include "exchange/routing/public_network.h"

#include "exchange/http/url.h"
#include "exchange/routing/common/contact.h"
#include "runtime/base/json.h"

const char *const public_bootstrap_peers[] = {
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmNnooDu7bfjPFoTZYxMNLWUQJyrVwtbZg5gBMjTezGAJN",
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmQCU2EcMqAqQPR2i9bChDtGNJchTbq5TbXJJ16u19uLTa",
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmbLHAnMoJPWSCR5Zhtx6BHJX9KiKNN6tpvbUcqanj75Nb",
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmcZf59bWwK5XFi76CZX8cbJ4BhTzzA3gU1ZjYZcYW3dwt",
    "/dnsaddr/va1.bootstrap.libp2p.io/p2p/12D3KooWKnDdG3iXw9eTFijk3EWSunZcFi54Zka4wmtqtt6rPxc8",
    "/ip4/104.131.131.82/tcp/4001/p2p/QmaCpDMGvV2BGHeYERUEnRQAwe3N8SzbUtfsmvsqQLuvuJ",
    NULL,
};

const struct router public_routers[] = {
    { "https://cid.contact", REACH_PUBLIC_ONLY, .questions = SERVES(ROUTER_PROVIDERS) },
    { "https://delegated-ipfs.dev", REACH_PUBLIC_ONLY, .questions = SERVES_ALL },
    { 0 },
};

const struct router autoconf_server = { "https://conf.ipfs-mainnet.org", REACH_PUBLIC_ONLY,
                                        .questions = SERVES(ROUTER_AUTOCONF) };

static bool lists_path(const json_t *paths, enum router_question question)
{
    size_t i = 0;
    const json_t *path = NULL;
    json_array_foreach (paths, i, path) {
        if (router_question_has_path(question,
                                     view_of(json_string_value(path), json_string_length(path))))
            return true;
    }
    return false;
}

static void add_router(struct autoconf *autoconf, const char *url, const json_t *endpoint)
{
    const json_t *reads = json_object_get(endpoint, "Read");
    unsigned questions = 0;
    for (enum router_question question = 0; question <= ROUTER_CLOSEST_PEERS; question++)
        questions |= lists_path(reads, question) ? SERVES(question) : 0;
    if (lists_path(json_object_get(endpoint, "Write"), ROUTER_PUT_IPNS))
        questions |= SERVES(ROUTER_PUT_IPNS);
    if (questions & SERVES(ROUTER_PEERS)) // it has a DHT behind it; the path is seldom listed
        questions |= SERVES(ROUTER_CLOSEST_PEERS);
    struct error ignored;
    const size_t count = autoconf->urls.count;
    if (questions == 0 || count == AUTOCONF_MAX_ROUTERS || !http_url_check(url, &ignored) ||
        !view_starts_with(view_of_string(url), view_of_string("https://")))
        return;
    string_list_add(&autoconf->urls, http_url_base(url));
    autoconf->routers[count] =
        (struct router){ autoconf->urls.items[count], REACH_PUBLIC_ONLY, .questions = questions };
}

struct autoconf autoconf_parse(struct view document)
{
    struct autoconf autoconf = { 0 };
    struct error ignored;
    json_t *json = json_parse_bounded(document, JSON_DECODE_INT_AS_REAL, &ignored);
    const json_t *dht = json_object_get(json_object_get(json, "SystemRegistry"), "AminoDHT");
    size_t i = 0;
    json_t *item = NULL;
    json_array_foreach (json_object_get(json_object_get(dht, "NativeConfig"), "Bootstrap"), i,
                        item) {
        struct contact contact;
        if (json_is_string(item) && autoconf.bootstrap.count < AUTOCONF_MAX_PEERS &&
            contact_parse(json_string_value(item), &contact, &ignored))
            string_list_add(&autoconf.bootstrap, view_of_string(json_string_value(item)));
    }
    const char *url = NULL;
    json_object_foreach (json_object_get(json, "DelegatedEndpoints"), url, item)
        add_router(&autoconf, url, item);
    json_decref(json);
    return autoconf;
}

void autoconf_fini(struct autoconf *autoconf)
{
    string_list_fini(&autoconf->bootstrap);
    string_list_fini(&autoconf->urls);
}
