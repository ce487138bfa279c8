// A directory as a page of HTML. Only the directory's own blocks are read, so a row shows what its
// link says. Names are the publisher's bytes: they are escaped as text and encoded in links.
#include "daemon/gateway/html.h"
#include "daemon/gateway/pages.h"
#include "runtime/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { CID_END_CHARACTERS = 6 };

struct html_listing {
    struct byte_stream body;
    struct reader *reader;
    const struct query *query;
    struct buffer html;
    uint64_t seen;
    bool has_ended;
    struct error failure; // given once the page has said so
};

static void add(struct html_listing *listing, const char *html)
{
    buffer_append(&listing->html, view_of_string(html));
}

// <bdi> keeps a right-to-left name from reordering what is around it.
static void add_name(struct html_listing *listing, struct view raw)
{
    add(listing, "<bdi>");
    html_append_text(&listing->html, raw, HTML_MAX_NAME_BYTES);
    add(listing, "</bdi>");
}

static void add_title(struct html_listing *listing)
{
    const struct string_list *path = &listing->query->ref.path;
    const char *root = listing->query->root;
    html_append_start(&listing->html,
                      view_of_string(path->count > 0 ? path->items[path->count - 1] : root));
    add(listing, "<h1>Index of ");
    for (size_t i = 0; i <= path->count; i++) {
        add(listing, "<a href=\"./");
        for (size_t up = i; up < path->count; up++)
            add(listing, "../");
        add(listing, "\">");
        add_name(listing, view_of_string(i == 0 ? root : path->items[i - 1]));
        add(listing, "</a> / ");
    }
    add(listing, "</h1>\n");
}

static void add_top(struct html_listing *listing, const struct entry *directory)
{
    add_title(listing);
    if (listing->query->ref.path.count > 0 || listing->query->ref.name != NULL)
        buffer_printf(&listing->html, "<p>%s · ", cid_format(directory->cid).text);
    else
        add(listing, "<p>");
    buffer_printf(&listing->html,
                  "%s · <a href=\"?format=tar\" rel=\"nofollow\">Download tar</a>"
                  " <a href=\"?format=car\" rel=\"nofollow\">Download CAR</a></p>\n"
                  "<table><thead><tr><th>Name<th>Size<th>CID</thead><tbody>\n",
                  text_of_size(directory->dag_size).text);
}

// Whether a path can name the entry.
static bool has_url(struct view name)
{
    const bool is_dots = name.length <= 2 && view_starts_with(view_of_string(".."), name);
    return !is_dots && name.length <= HTML_MAX_NAME_BYTES &&
           strcspn((const char *)name.data, "/") == name.length;
}

static void add_row(struct html_listing *listing, const struct entry *entry)
{
    const struct cid_text cid = cid_format(entry->cid);
    const size_t cid_length = strlen(cid.text);
    add(listing, "<tr><td>");
    if (has_url(entry->name)) {
        add(listing, "<a href=\"");
        percent_encode(&listing->html, entry->name);
        add(listing, "\">");
        add_name(listing, entry->name);
        add(listing, "</a>");
    } else {
        add_name(listing, entry->name);
    }
    char label[32];
    snprintf(label, sizeof label, "%.*s…%s", CID_END_CHARACTERS, cid.text,
             cid.text + cid_length - MIN(cid_length, CID_END_CHARACTERS));
    buffer_printf(&listing->html, "<td>%s<td>", text_of_size(entry->dag_size).text);
    html_append_cid_link(&listing->html, listing->query, entry->cid, label);
}

static uint64_t entries_before_page(const struct html_listing *listing)
{
    return (listing->query->page - 1) * LISTING_PAGE_ENTRIES;
}

static void add_count(struct html_listing *listing, bool has_more)
{
    const uint64_t page = listing->query->page;
    const uint64_t before = entries_before_page(listing);
    struct buffer *html = &listing->html;
    if ((page > 1 || has_more) && listing->seen > before)
        buffer_printf(html, "Entries %" PRIu64 " to %" PRIu64, before + 1, listing->seen);
    else
        buffer_printf(html, "%" PRIu64 " %s", listing->seen,
                      listing->seen == 1 ? "entry" : "entries");
    if (page > 1)
        buffer_printf(html, " <a href=\"?page=%" PRIu64 "\" rel=\"prev\">Previous page</a>",
                      page - 1);
    if (has_more)
        buffer_printf(html, " <a href=\"?page=%" PRIu64 "\" rel=\"next\">Next page</a>", page + 1);
}

static void add_bottom(struct html_listing *listing, enum walk_step step)
{
    add(listing, "</tbody></table>\n<p>");
    if (step == WALK_FAILED) {
        add(listing, "This listing is incomplete: ");
        html_append_text(&listing->html, view_of_string(listing->failure.message),
                         ERROR_MESSAGE_BYTES);
    } else {
        add_count(listing, step == WALK_ITEM);
    }
    add(listing, "</p></body></html>\n");
    listing->has_ended = true;
    reader_free(listing->reader);
    listing->reader = NULL;
}

static void add_entry(struct html_listing *listing, const struct entry *entry)
{
    if (entry->level == 0)
        add_top(listing, entry);
    else if (listing->seen == entries_before_page(listing) + LISTING_PAGE_ENTRIES)
        add_bottom(listing, WALK_ITEM);
    else if (listing->seen++ >= entries_before_page(listing))
        add_row(listing, entry);
}

static enum walk_step next_piece(struct byte_stream *body, struct view *piece, struct error *error)
{
    struct html_listing *listing = CONTAINER_OF(body, struct html_listing, body);
    if (listing->has_ended) {
        *error = listing->failure;
        return error->status == STATUS_OK ? WALK_DONE : WALK_FAILED;
    }
    const bool has_begun = listing->html.capacity > 0;
    listing->html.length = 0;
    struct read_item item;
    const enum walk_step step = reader_next(listing->reader, &item, error);
    if (step == WALK_WAITING || step == WALK_BUSY || (step == WALK_FAILED && !has_begun))
        return step;
    if (step == WALK_FAILED)
        listing->failure = *error;
    if (step != WALK_ITEM)
        add_bottom(listing, step);
    else if (item.event == READ_ENTER)
        add_entry(listing, item.entry);
    *piece = buffer_view(&listing->html);
    return WALK_ITEM;
}

static void free_body(struct byte_stream *body)
{
    struct html_listing *listing = CONTAINER_OF(body, struct html_listing, body);
    reader_free(listing->reader);
    buffer_fini(&listing->html);
    free(listing);
}

struct byte_stream *html_listing_new(struct block_source *source, const struct cid *directory,
                                     const struct query *query)
{
    const struct read_options options = { .ordered = true, .levels = 1, .names_only = true };
    struct html_listing *listing = NEW(struct html_listing);
    listing->body = (struct byte_stream){ next_piece, free_body };
    listing->reader = reader_new(source, directory, &options);
    listing->query = query;
    return &listing->body;
}
