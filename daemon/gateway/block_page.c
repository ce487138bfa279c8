#include "blockstore/ipld/links.h"
#include "daemon/gateway/html.h"
#include "daemon/gateway/pages.h"
#include "runtime/base/text.h"

struct block_page {
    struct buffer *html;
    const struct query *query;
    size_t link_count;
};

static bool add_link(void *context, const struct cid *link, uint64_t size_hint, struct error *error)
{
    (void)size_hint, (void)error;
    struct block_page *page = context;
    if (page->link_count++ < LISTING_PAGE_ENTRIES) {
        buffer_printf(page->html, "<li>");
        html_append_cid_link(page->html, page->query, link, cid_format(link).text);
    }
    return true;
}

void block_page_append(struct buffer *html, const struct block *block, const struct query *query)
{
    const char *codec = codec_by_code(block->cid.codec)->name;
    html_append_start(html, view_of_string(query->root));
    buffer_printf(html,
                  "<h1>%s</h1>\n<p>%s · %s · <a href=\"?format=%s\" rel=\"nofollow\">Download</a>"
                  " <a href=\"?format=car\" rel=\"nofollow\">Download CAR</a></p>\n",
                  cid_format(&block->cid).text, codec, text_of_size(block->data.length).text,
                  codec);
    if (block->cid.codec == CODEC_DAG_JSON) {
        buffer_printf(html, "<p><code>");
        html_append_text(html, block->data, 64 * KIB);
        buffer_printf(html, "</code></p>\n");
    }
    buffer_printf(html, "<ul>");
    struct block_page page = { html, query, 0 };
    struct error error;
    const bool is_valid = links_each(block, add_link, &page, &error);
    buffer_printf(html, "</ul>\n<p>");
    if (is_valid)
        buffer_printf(html, "%zu %s", page.link_count, page.link_count == 1 ? "link" : "links");
    else
        html_append_text(html, view_of_string(error.message), sizeof error.message);
    buffer_printf(html, "</p></body></html>\n");
}
