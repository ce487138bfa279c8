#include "exchange/routing/names/name_value.h"

#include "blockstore/ipld/cid.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

struct view name_in_path(const char *path)
{
    const char *name = path + strlen("/ipns/");
    return view_of(name, strcspn(name, "/"));
}

bool name_path_is_mutable(const char *path)
{
    return strncmp(path, "/ipns/", strlen("/ipns/")) == 0;
}

char *name_path_replace(char *path, struct view value)
{
    const struct view name = name_in_path(path);
    value.length -= value.data[value.length - 1] == '/';
    char *replaced =
        memory_printf("%.*s%s", VIEW_PRINTF(value), (const char *)name.data + name.length);
    free(path);
    return replaced;
}

bool name_parse(struct view name, struct peer_id *key, struct error *error)
{
    struct error ignored;
    *key = (struct peer_id){ 0 };
    return memchr(name.data, '.', name.length) != NULL || peer_id_parse(name, key, &ignored) ||
           FAIL(error, STATUS_INVALID, "it is neither an IPNS name nor a domain");
}

bool name_chain_check(unsigned names, struct error *error)
{
    return names <= NAME_MAX_CHAIN ||
           FAIL(error, STATUS_INVALID, "more than %d names lead one to another", NAME_MAX_CHAIN);
}

struct dns_query *dnslink_ask(struct dns *dns, struct view domain, dns_callback *done,
                              void *context)
{
    char *name = memory_printf("_dnslink.%.*s", VIEW_PRINTF(domain));
    struct dns_query *query = dns_find_texts(dns, name, done, context);
    free(name);
    return query;
}

bool name_value_normalise(struct view value, struct buffer *out)
{
    struct cid cid;
    struct error ignored;
    out->length = 0;
    if (cid_parse(value, &cid, &ignored) || cid_decode(value, &cid, &ignored)) {
        buffer_printf(out, "/ipfs/%s", cid_format(&cid).text);
        return true;
    }
    const bool is_ipfs = view_starts_with(value, view_of_string("/ipfs/"));
    if ((!is_ipfs && !view_starts_with(value, view_of_string("/ipns/"))) ||
        memchr(value.data, '\0', value.length) != NULL)
        return false;
    buffer_append(out, value);
    const struct view name = name_in_path(buffer_string(out));
    if (is_ipfs ? cid_parse(name, &cid, &ignored) : name.length > 0)
        return true;
    out->length = 0;
    return false;
}

bool name_value_of_record(struct view value, struct buffer *out, struct error *error)
{
    return name_value_normalise(value, out) ||
           FAIL(error, STATUS_INVALID, "its record holds no IPFS path: %.*s", VIEW_PRINTF(value));
}

bool name_value_of_dns_answer(struct view domain, const struct dns_answer *answer,
                              struct buffer *out, struct error *error)
{
    if (answer->error == NULL)
        return name_value_of_dnslink(&answer->texts, out, error);
    out->length = 0;
    if (text_ends_with(domain, ".eth") || text_ends_with(domain, ".eth."))
        return FAIL(
            error, STATUS_NOT_FOUND,
            ".eth names are kept in ENS, which blockfetch does not read and ordinary DNS does not "
            "serve: "
            "give the CID or IPNS key that the name points to, or a --dns-server that serves ENS");
    return FAIL(error, STATUS_NOT_FOUND, "no DNSLink record: %s", answer->error->message);
}

bool name_value_of_dnslink(const struct string_list *texts, struct buffer *out, struct error *error)
{
    static const char prefix[] = "dnslink=";
    struct buffer link = { 0 };
    bool agree = true;
    out->length = 0;
    for (size_t i = 0; agree && i < texts->count; i++) {
        const char *text = texts->items[i];
        if (strncmp(text, prefix, strlen(prefix)) != 0 ||
            !name_value_normalise(text_trim(view_of_string(text + strlen(prefix))), &link))
            continue;
        if (out->length == 0)
            buffer_append(out, buffer_view(&link));
        agree = view_equal(buffer_view(&link), buffer_view(out));
    }
    buffer_fini(&link);
    if (!agree) {
        out->length = 0;
        return FAIL(error, STATUS_INVALID, "it has several DNSLink records that differ");
    }
    return out->length > 0 ||
           FAIL(error, STATUS_NOT_FOUND,
                "no DNSLink record: no TXT record is of the form dnslink=/ipfs/CID");
}
