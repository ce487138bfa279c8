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
    for (struct view step; valid && (step = view_take_field(&text, "/")).length > 0;) {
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
    const struct view first = view_take_field(&rest, ".");
    struct error ignored;
    for (struct view label; (label = view_take_field(&rest, ".")).length > 0 && rest.length > 0;) {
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
    struct view root = view_take_field(&text, "/");
    if (space_of(root) != SPACE_NONE) {
        space = space_of(root);
        root = view_take_field(&text, "/");
    }
    // No root has these characters, so they come from a URL that lost its start.
    if (view_before(root, "?#").length < root.length) {
        root = view_before(root, "?#");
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
    if (parse_subdomain(view_take_field(&text, "/"), ref))
        return parse_path(text, true, ref, error);
    for (struct view step; (step = view_take_field(&text, "/")).length > 0;)
        if (space_of(step) != SPACE_NONE)
            return parse_rooted(text, space_of(step), true, ref, error);
    return FAIL(error, STATUS_USAGE,
                "\"%.*s\" is not a CID, nor a URL with /ipfs/CID, /ipns/NAME or such a subdomain",
                VIEW_PRINTF(whole));
}

static bool parse_any(struct view text, struct ref *ref, struct error *error)
{
    const struct view url = view_before(text, "?#");
    const struct view start = view_before(url, "/");
    const struct view scheme = view_before(start, ":");
    if (scheme.length < start.length) {
        const struct view rest = view_after(url, scheme.length + 1);
        if (space_of(scheme) != SPACE_NONE || text_is_word(scheme, "dweb"))
            return parse_rooted(rest, space_of(scheme), true, ref, error);
        if (text_is_word(scheme, "http") || text_is_word(scheme, "https"))
            return parse_gateway_url(text, rest, ref, error);
    }
    const bool starts_with_host = view_before(start, ".:").length < start.length;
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
