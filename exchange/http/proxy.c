#include "exchange/http/proxy.h"

#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : otherwise;
}

// `range` is an IP, or IP/BITS.
static bool is_in_range(const char *host, char *range)
{
    const int family = strchr(host, ':') != NULL ? AF_INET6 : AF_INET;
    const uint64_t all_bits = family == AF_INET ? 32 : 128;
    uint8_t ip[16];
    uint8_t prefix[16];
    uint64_t bits = all_bits;
    struct error ignored;
    if (inet_pton(family, host, ip) != 1 || inet_pton(family, strsep(&range, "/"), prefix) != 1 ||
        (range != NULL && !text_to_count(range, &bits, &ignored)) || bits > all_bits)
        return false;
    for (size_t bit = 0; bit < bits; bit++)
        if ((ip[bit / 8] ^ prefix[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

static bool is_in_domain(const char *host, const char *domain)
{
    domain += strspn(domain, "*.");
    for (const char *suffix = host; suffix != NULL; suffix = strchr(suffix, '.')) {
        suffix += *suffix == '.';
        if (strcasecmp(suffix, domain) == 0)
            return true;
    }
    return false;
}

static bool is_exempt(const char *host)
{
    char *list = memory_copy_string(variable("no_proxy", variable("NO_PROXY", "")));
    bool exempt = false;
    for (char *rest = list; rest != NULL && !exempt;) {
        char *entry = strsep(&rest, ", ");
        exempt = entry[0] != '\0' &&
                 (strcmp(entry, "*") == 0 || is_in_domain(host, entry) || is_in_range(host, entry));
    }
    free(list);
    return exempt;
}

const char *proxy_for(bool is_https, const char *host)
{
    const char *general = variable("all_proxy", variable("ALL_PROXY", NULL));
    const char *proxy = is_https ? variable("https_proxy", variable("HTTPS_PROXY", general))
                                 : variable("http_proxy", general);
    return proxy == NULL || is_exempt(host) ? NULL : proxy;
}
