// What a request's host name stands for, and the host names on which a site has an origin of its
// own (https://specs.ipfs.tech/http-gateways/subdomain-gateway/ and dnslink-gateway/).
#pragma once

#include "blockstore/unixfs/ref.h"

enum origin_kind {
    ORIGIN_SHARED,    // content is under /ipfs/ and /ipns/
    ORIGIN_SUBDOMAIN, // ROOT.ipfs.DOMAIN or NAME.ipns.DOMAIN
    ORIGIN_DNSLINK,   // the host's name is that of a site
};

// It points into the header.
struct web_origin {
    enum origin_kind kind;
    struct view name;   // the host without its port
    const char *domain; // DOMAIN[:PORT], whose subdomains are sites; NULL if there is none
    bool is_configured; // as an http-domain or an http-site
    bool is_foreign;    // neither that nor local, so a stranger's DNS may have pointed it at us
};

struct web_origin origin_of(const char *host_or_null, const struct string_list *domains,
                            const struct string_list *sites);
// Whether the name is one that could have a DNSLink record.
bool origin_has_domain_name(const struct web_origin *origin);

enum { MAX_LABEL_BYTES = 63 };

// Appends the root as one DNS label. False if none can hold it.
MUST_CHECK bool origin_append_label(const struct ref *ref, struct buffer *out);
// Appends an IPNS key in its canonical form, a CID in base 36. False if `name` is no key.
MUST_CHECK bool origin_append_key(const char *name, struct buffer *out);
