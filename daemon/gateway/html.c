#include "daemon/gateway/html.h"

#include "runtime/base/text.h"

#include <sys/param.h>

static const char style[] =
    ":root{color-scheme:light dark;--text:#1c2127;--dim:#5f6b7a;--line:#e3e7ec;--link:#0b5cad;"
    "--page:#fff;--hover:#f3f6f9}"
    "@media(prefers-color-scheme:dark){:root{--text:#e4e8ed;--dim:#98a4b3;--line:#2b323b;"
    "--link:#7db8f5;--page:#15191e;--hover:#1e242b}}"
    "body{max-width:60rem;margin:0 auto;padding:1.5rem 1rem;font:15px/1.5 system-ui,sans-serif;"
    "color:var(--text);background:var(--page);overflow-wrap:anywhere}"
    "a{color:var(--link);text-decoration:none}a:hover{text-decoration:underline}"
    "h1{margin:0;font-size:1.15rem;font-weight:600}"
    "p{margin:.4rem 0 1rem;color:var(--dim)}p a{margin-left:.4rem;white-space:nowrap}"
    "table{width:100%;margin-bottom:1rem;border-collapse:collapse;table-layout:fixed}"
    "th,td{padding:.35rem .5rem;border-bottom:1px solid var(--line);text-align:left;"
    "vertical-align:baseline;overflow:hidden}"
    "th{font-size:.85rem;font-weight:600;color:var(--dim)}tbody tr:hover{background:var(--hover)}"
    // A name may be blank, and must still be seen and clicked. Its extension stays at the right.
    "td:first-child{white-space:pre-wrap;padding-left:1.5rem}td>a{display:block}bdi{direction:ltr}"
    "td:first-child>a::before{content:'›';float:left;margin-left:-1rem;color:var(--dim)}"
    "tr>:nth-child(2){width:5.5rem;text-align:right;color:var(--dim);white-space:nowrap;"
    "font-variant-numeric:tabular-nums}"
    "tr>:nth-child(3){width:8rem;padding-left:1.5rem;white-space:nowrap}"
    "td:nth-child(3){font:.85rem ui-monospace,monospace}"
    "@media(max-width:34rem){tr>:nth-child(3){display:none}}";

void html_append_text(struct buffer *html, struct view raw, size_t max_bytes)
{
    struct buffer escaped = { 0 };
    text_escape(&escaped, view_of(raw.data, MIN(raw.length, max_bytes)));
    for (size_t i = 0; i < escaped.length; i++) {
        const uint8_t byte = escaped.data[i];
        if (byte == '<' || byte == '>' || byte == '&')
            buffer_printf(html, "&#%d;", byte);
        else
            buffer_append_byte(html, byte);
    }
    if (raw.length > max_bytes)
        buffer_printf(html, "…");
    buffer_fini(&escaped);
}

void html_append_start(struct buffer *html, struct view title)
{
    buffer_printf(html,
                  "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">"
                  "<link rel=\"icon\" href=\"data:,\">\n<style>%s</style>\n<title>",
                  style);
    html_append_text(html, title, HTML_MAX_NAME_BYTES);
    buffer_printf(html, "</title></head>\n<body>");
}

void html_append_cid_link(struct buffer *html, const struct query *query, const struct cid *cid,
                          const char *label)
{
    const bool is_subdomain = query->origin.kind == ORIGIN_SUBDOMAIN;
    if (query->origin.kind == ORIGIN_DNSLINK)
        buffer_printf(html, "%s\n", label);
    else
        buffer_printf(html, "<a href=\"%s%s/ipfs/%s\" rel=\"nofollow\">%s</a>\n",
                      is_subdomain ? "//" : "", is_subdomain ? query->origin.domain : "",
                      cid_format(cid).text, label);
}
