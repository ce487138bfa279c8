#include "cli/commands/reference.h"
#include "cli/ui/output.h"

static bool run_resolve(struct invocation *invocation, struct error *error)
{
    struct resolved_ref content;
    const bool found =
        reference_open(&content, invocation, invocation->arguments.items[0], KEEP_CACHED, error);
    if (found) {
        const struct cid_text cid = cid_format(&content.cid);
        const bool is_inside = content.rest[0] != '\0';
        json_t *object = json_pack("{s:s}", "cid", cid.text);
        output_result(is_inside ? json_set_name(object, "rest", view_of_string(content.rest))
                                : object,
                      "%s%s%s", cid.text, is_inside ? "/" : "", content.rest);
    }
    resolved_ref_close(&content);
    return found;
}

const struct command command_resolve = {
    .name = "resolve",
    .arguments = "REF",
    .summary = "Print the CID that a path or name leads to",
    .details = "If the path ends inside a dag-cbor or dag-json block, the rest of it follows the\n"
               "CID.",
    .examples = "blockfetch resolve CID/docs/index.html\n"
                "blockfetch resolve /ipns/example.org",
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_resolve,
};
