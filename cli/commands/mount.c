#include "cli/files/mount/mount.h"

#include "cli/commands/reference.h"
#include "cli/ui/output.h"

static bool copy_root(void *context, struct reader *reader, const struct read_item *item,
                      struct error *error)
{
    (void)reader;
    struct entry *root = context;
    *root = *item->entry;
    return root->type != ENTRY_OTHER || refuse_other_entry(root, error);
}

static bool serve(struct resolved_ref *content, const char *directory, struct error *error)
{
    struct entry root;
    if (!resolved_ref_read(content, (struct read_options){ .context = &root },
                           &(struct read_visitor){ .visit = copy_root }, error))
        return false;
    root.cid = &content->cid;
    const struct cid_text cid = cid_format(root.cid);
    const struct string_list *path = &content->ref.path;
    const struct mount_options options = {
        .directory = directory,
        .root = &root,
        .file_name = path->count > 0 ? path->items[path->count - 1] : cid.text,
    };
    struct mount_session *session = mount_open(content->client, content->source, &options, error);
    if (session == NULL)
        return false;
    json_t *result = json_pack("{ss}", "cid", cid.text);
    json_set_name(result, "path", view_of_string(directory));
    output_result(result, "%s", directory);
    const bool served = output_flush(error) && mount_run(session, error);
    mount_close(session);
    return served;
}

static bool run_mount(struct invocation *invocation, struct error *error)
{
    const char *directory = invocation->arguments.items[1];
    struct resolved_ref content = { 0 };
    const bool done = mount_check(directory, error) &&
                      reference_open_whole(&content, invocation, invocation->arguments.items[0],
                                           KEEP_CACHED, error) &&
                      serve(&content, directory, error);
    resolved_ref_close(&content);
    return done;
}

const struct command command_mount = {
    .name = "mount",
    .arguments = "REF DIR",
    .summary = "Show content as read-only files, fetched on demand",
    .details = "Mounts on the empty directory DIR, prints it, and runs until it is unmounted or\n"
               "signalled. Only what programs read is fetched, and each block is checked first.\n"
               "A read of a block that is not found within --timeout fails with EIO.",
    .examples = "blockfetch mount CID data &\n"
                "fusermount3 -u data",
    .needs = NEEDS_NETWORK,
    .min_arguments = 2,
    .max_arguments = 2,
    .run = run_mount,
};
