#include "cli/files/resolved_ref.h"

#include "blockstore/unixfs/resolver.h"
#include "cli/files/leaf_cache.h"
#include "cli/ui/output.h"

#include <stdlib.h>
#include <uv.h>

// With --keep-going, wants that see no delivery for this long make room for others.
enum { STALL_NS = 200 * 1000 * 1000 };

void target_advance(struct target *target, uint64_t bytes)
{
    target->done_bytes += bytes;
    if (target->shows_progress)
        progress_update(target->done_bytes,
                        target->done_bytes <= target->total_bytes ? target->total_bytes : 0,
                        client_active_sources(target->client));
}

bool target_pause(struct target *target, enum walk_step step, struct error *error)
{
    if (step != WALK_WAITING)
        return step != WALK_FAILED;
    if (!output_flush(error))
        return false;
    target_advance(target, 0);
    return target->source->wait(target->source, error);
}

static bool follow_path(struct target *target, const struct ref *ref, struct error *error)
{
    struct resolver *resolver = resolver_new(target->source, &ref->root, &ref->path);
    target->origin = ref->root;
    struct block *passed = NULL;
    enum walk_step step = WALK_BUSY;
    while (step != WALK_DONE && target_pause(target, step, error))
        step = resolver_next(resolver, &passed, error);
    if (step == WALK_DONE) {
        target->cid = resolver_result(resolver)->cid;
        target->rest = memory_copy_string(resolver_result(resolver)->rest);
    }
    resolver_free(resolver);
    return step == WALK_DONE;
}

static bool follow_name(struct target *target, struct error *error)
{
    struct ref followed = { 0 };
    char *path = client_resolve_name(target->client, target->ref.name, error);
    const bool found = path != NULL && ref_follow_name(&target->ref, path, &followed, error) &&
                       follow_path(target, &followed, error);
    free(path);
    ref_fini(&followed);
    return found;
}

bool target_open(struct target *target, struct invocation *invocation, const char *text,
                 enum keep keep, struct error *error)
{
    *target = (struct target){ 0 };
    if (!ref_parse(text, &target->ref, error))
        return false;
    struct buffer name = { 0 };
    ref_format(&target->ref, &name);
    target->name = memory_copy_string(buffer_string(&name));
    buffer_fini(&name);

    target->client = invocation_client(invocation, error);
    if (target->client == NULL)
        return false;
    target->source = client_source(target->client, keep);
    if (keep == KEEP_NOTHING) {
        target->recall = leaf_cache_new(target->source);
        target->source = leaf_cache_source(target->recall);
    }
    return target->ref.name != NULL ? follow_name(target, error)
                                    : follow_path(target, &target->ref, error);
}

bool target_open_whole(struct target *target, struct invocation *invocation, const char *text,
                       enum keep keep, struct error *error)
{
    return target_open(target, invocation, text, keep, error) &&
           (target->rest[0] == '\0' ||
            FAIL(error, STATUS_FAILED, "%s: the path ends inside block %s, not at a link",
                 target->name, cid_format(&target->cid).text));
}

void target_close(struct target *target)
{
    leaf_cache_free(target->recall);
    ref_fini(&target->ref);
    free(target->name);
    free(target->rest);
}

static void notice_stall(struct reader *reader, uint64_t *waiting_since_ns)
{
    const uint64_t now_ns = uv_hrtime();
    if (*waiting_since_ns == 0) {
        *waiting_since_ns = now_ns;
    } else if (now_ns - *waiting_since_ns >= STALL_NS) {
        walker_look_past_late_blocks(reader_walker(reader));
        *waiting_since_ns = now_ns;
    }
}

bool target_read(struct target *target, struct read_options options,
                 const struct read_visitor *visitor, struct error *error)
{
    if (options.name == NULL)
        options.name = target->name;
    struct reader *reader = reader_new(target->source, &target->cid, &options);
    uint64_t waiting_since_ns = 0;
    struct read_item item;
    enum walk_step step = WALK_BUSY;
    while (step != WALK_DONE && target_pause(target, step, error)) {
        if (step == WALK_WAITING && options.keep_going)
            notice_stall(reader, &waiting_since_ns);
        step = reader_next(reader, &item, error);
        if (step == WALK_ITEM) {
            waiting_since_ns = 0;
            if (!visitor->visit(options.context, reader, &item, error)) {
                entry_blame(item.entry, error);
                break;
            }
        } else if (step == WALK_WAITING && visitor->before_waiting != NULL &&
                   !visitor->before_waiting(options.context, error)) {
            break;
        }
    }
    reader_free(reader);
    return step == WALK_DONE;
}

bool refuse_other_entry(const struct entry *entry, struct error *error)
{
    if (entry->cid->codec == CODEC_LIBP2P_KEY)
        return FAIL(error, STATUS_INVALID, "is a key; for the IPNS name, write /ipns/ before it");
    return FAIL(error, STATUS_INVALID,
                "is not a UnixFS file or directory; `block get` and `car export` take any codec");
}
