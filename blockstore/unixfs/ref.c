// https://specs.ipfs.tech/http-gateways/subdomain-gateway/
#include "blockstore/unixfs/ref.h"

#include "runtime/base/memory.h"
#include "runtime/base/percent.h"
#include "runtime/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum space { SPACE_NONE, SPACE_IPFS, SPACE_IPNS };

static enum space space_of(struct view word)
{
    return text_is_word(word, "ipfs")   ? SPACE_IPFS
           : text_is_word(word, "ipns") ? SPACE_IPNS
                                        : SPACE_NONE;
}

// What comes before the first of `stops`, or all of it.
static struct view before(struct view text, const char *stops)
{
    size_t length = 0;
    while (length < text.length && strchr(stops, text.data[length]) == NULL)
        length++;
    return view_of(text.data, length);
}

// Takes the next non-empty field, and leaves the separator that follows it.
static struct view take_field(struct view *text, const char *separator)
{
    while (text->length > 0 && text->data[0] == (uint8_t)separator[0])
        *text = view_of(text->data + 1, text->length - 1);
    const struct view field = before(*text, separator);
    *text = view_of(text->data + field.length, text->length - field.length);
    return field;
}

// A percent sign without two hex digits stays, as it does in a browser.
static bool add_step(struct string_list *path, struct view step, struct error *error)
{
    if (memchr(step.data, '/', step.length) != NULL || memchr(step.data, 0, step.length) != NULL)
        return FAIL(error, STATUS_USAGE, "a name in the path holds an encoded slash or NUL");
    if (text_is_word(step, "..")) {
        if (path->count == 0)
            return FAIL(error, STATUS_USAGE, "the path leads above its root");
        free(path->items[--path->count]);
    } else if (!text_is_word(step, ".")) {
        string_list_add(path, step);
    }
    return true;
}

static bool parse_path(struct view text, bool is_url, struct ref *ref, struct error *error)
{
    struct buffer decoded = { 0 };
    bool valid = true;
    for (struct view step; valid && (step = take_field(&text, "/")).length > 0;) {
        decoded.length = 0;
        if (is_url)
            percent_decode(step, &decoded);
        valid = add_step(&ref->path, is_url ? buffer_view(&decoded) : step, error);
    }
    buffer_fini(&decoded);
    return valid;
}

// To fit in one DNS label, a domain's hyphens are doubled and its dots become hyphens.
static char *domain_of_label(struct view label)
{
    char *name = memory_zeroed(label.length + 1, 1);
    for (size_t from = 0, to = 0; from < label.length; from++, to++) {
        const bool doubled = from + 1 < label.length && label.data[from + 1] == '-';
        name[to] = (char)label.data[from];
        if (name[to] == '-' && doubled)
            from++;
        else if (name[to] == '-')
            name[to] = '.';
    }
    return name;
}

// ROOT.ipfs.HOST or NAME.ipns.HOST. "gateway.ipfs.io" is neither.
static bool parse_subdomain(struct view host, struct ref *ref)
{
    struct view rest = host;
    const struct view first = take_field(&rest, ".");
    struct error ignored;
    for (struct view label; (label = take_field(&rest, ".")).length > 0 && rest.length > 0;) {
        const struct view root = view_of(host.data, (size_t)(label.data - host.data) - 1);
        if (space_of(label) == SPACE_IPFS && cid_parse(root, &ref->root, &ignored))
            return true;
        if (space_of(label) == SPACE_IPNS) {
            ref->name =
                root.length == first.length ? domain_of_label(root) : view_copy_string(root);
            return true;
        }
    }
    return false;
}

// ROOT[/path], perhaps after a namespace that overrides `space`.
static bool parse_rooted(struct view text, enum space space, bool is_url, struct ref *ref,
                         struct error *error)
{
    struct view root = take_field(&text, "/");
    if (space_of(root) != SPACE_NONE) {
        space = space_of(root);
        root = take_field(&text, "/");
    }
    // No root has these characters, so they come from a URL that lost its start.
    if (before(root, "?#").length < root.length) {
        root = before(root, "?#");
        text.length = 0;
    }
    root = text_trim(root);
    if (root.length == 0)
        return FAIL(error, STATUS_USAGE, "expected a CID, an /ipfs/ or /ipns/ path, or a URL");
    if (space == SPACE_IPNS)
        ref->name = view_copy_string(root);
    else if (!cid_parse(root, &ref->root, error))
        return false;
    return parse_path(text, is_url, ref, error);
}

static bool parse_gateway_url(struct view whole, struct view text, struct ref *ref,
                              struct error *error)
{
    if (parse_subdomain(take_field(&text, "/"), ref))
        return parse_path(text, true, ref, error);
    for (struct view step; (step = take_field(&text, "/")).length > 0;)
        if (space_of(step) != SPACE_NONE)
            return parse_rooted(text, space_of(step), true, ref, error);
    return FAIL(error, STATUS_USAGE,
                "\"%.*s\" is not a CID, nor a URL with /ipfs/CID, /ipns/NAME or such a subdomain",
                VIEW_PRINTF(whole));
}

static bool parse_any(struct view text, struct ref *ref, struct error *error)
{
    const struct view url = before(text, "?#");
    const struct view start = before(url, "/");
    const struct view scheme = before(start, ":");
    if (scheme.length < start.length) {
        const struct view rest =
            view_of(url.data + scheme.length + 1, url.length - scheme.length - 1);
        if (space_of(scheme) != SPACE_NONE || text_is_word(scheme, "dweb"))
            return parse_rooted(rest, space_of(scheme), true, ref, error);
        if (text_is_word(scheme, "http") || text_is_word(scheme, "https"))
            return parse_gateway_url(text, rest, ref, error);
    }
    const bool starts_with_host = before(start, ".:").length < start.length;
    return starts_with_host ? parse_gateway_url(text, url, ref, error)
                            : parse_rooted(text, SPACE_IPFS, false, ref, error);
}

bool ref_parse(const char *text, struct ref *ref, struct error *error)
{
    *ref = (struct ref){ 0 };
    if (parse_any(text_trim(view_of_string(text)), ref, error))
        return true;
    ref_fini(ref);
    return false;
}

bool ref_follow_name(const struct ref *ref, const char *target, struct ref *followed,
                     struct error *error)
{
    if (!ref_parse(target, followed, error)) {
        error->status = STATUS_INVALID;
        return FAIL_WITHIN(error, "/ipns/%s leads to \"%s\"", ref->name, target);
    }
    for (size_t i = 0; i < ref->path.count; i++)
        string_list_add(&followed->path, view_of_string(ref->path.items[i]));
    return true;
}

void ref_format(const struct ref *ref, struct buffer *out)
{
    if (ref->name != NULL)
        buffer_printf(out, "/ipns/%s", ref->name);
    else
        buffer_printf(out, "%s", cid_format(&ref->root).text);
    for (size_t i = 0; i < ref->path.count; i++)
        buffer_printf(out, "/%s", ref->path.items[i]);
}

void ref_fini(struct ref *ref)
{
    free(ref->name);
    string_list_fini(&ref->path);
    *ref = (struct ref){ 0 };
}
