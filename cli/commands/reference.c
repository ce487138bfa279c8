#include "cli/commands/reference.h"

bool reference_open(struct resolved_ref *content, struct invocation *invocation, const char *text,
                    enum keep keep, struct error *error)
{
    *content = (struct resolved_ref){ 0 };
    if (!ref_parse(text, &content->ref, error))
        return false;
    struct client *client = invocation_client(invocation, error);
    return client != NULL && resolved_ref_open(content, client, content->ref, keep, error);
}

bool reference_open_whole(struct resolved_ref *content, struct invocation *invocation,
                          const char *text, enum keep keep, struct error *error)
{
    return reference_open(content, invocation, text, keep, error) &&
           (content->rest[0] == '\0' ||
            FAIL(error, STATUS_FAILED, "%s: the path ends inside block %s, not at a link",
                 content->name, cid_format(&content->cid).text));
}
