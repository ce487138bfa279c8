#include "exchange/routing/names/name_value.h"

#include "blockstore/ipld/cid.h"
#include "runtime/base/text.h"

#include <string.h>

struct view name_in_path(const char *path)
{
    const char *name = path + strlen("/ipns/");
    return view_of(name, strcspn(name, "/"));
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
