#include "daemon/gateway/path_walk.h"

void path_walk_init(struct path_walk *trail, const struct cid *root, struct ttl_cache *steps,
                    uint64_t now_ms)
{
    *trail = (struct path_walk){ .cid = *root, .steps = steps, .started_ms = now_ms };
    buffer_append(&trail->roots, view_of_string(cid_format(root).text));
}

void path_walk_fini(struct path_walk *trail)
{
    resolver_free(trail->resolver);
    string_list_fini(&trail->path);
    buffer_fini(&trail->key);
    buffer_fini(&trail->roots);
    buffer_fini(&trail->proof);
}

void path_walk_add_step(struct path_walk *trail, const char *name)
{
    string_list_add(&trail->path, view_of_string(name));
}

static void arrive(struct path_walk *trail, const struct resolution *resolution)
{
    trail->cid = resolution->cid;
    trail->is_inside = resolution->rest[0] != '\0';
    trail->followed++;
    if (trail->is_inside)
        trail->proof.length = trail->proof_length;
    else
        trail->entered_at = trail->followed;
    buffer_append_byte(&trail->roots, ',');
    buffer_append(&trail->roots, view_of_string(cid_format(&trail->cid).text));
}

static bool leaf_cache_step(struct path_walk *trail)
{
    trail->key.length = 0;
    if (trail->steps == NULL || trail->cid.codec != CODEC_DAG_PB)
        return false;
    buffer_append(&trail->key, cid_bytes(&trail->cid));
    buffer_append(&trail->key, view_of_string(trail->path.items[trail->followed]));
    struct view known;
    struct resolution resolution = { .rest = "" };
    struct error impossible;
    if (!ttl_cache_find(trail->steps, buffer_view(&trail->key), trail->started_ms, &known) ||
        !cid_decode(known, &resolution.cid, &impossible))
        return false;
    arrive(trail, &resolution);
    return true;
}

enum walk_step path_walk_follow(struct path_walk *trail, struct block_source *source,
                                struct error *error)
{
    while (trail->followed < trail->path.count) {
        if (trail->resolver == NULL) {
            if (leaf_cache_step(trail))
                continue;
            const struct string_list steps = { trail->path.items + trail->entered_at,
                                               trail->followed + 1 - trail->entered_at };
            trail->resolver = resolver_new(source, &trail->cid, &steps);
            trail->proof_length = trail->proof.length;
        }
        struct block *passed = NULL;
        const enum walk_step step = resolver_next(trail->resolver, &passed, error);
        if (step == WALK_WAITING || step == WALK_BUSY)
            return step;
        if (step == WALK_ITEM) {
            buffer_append(&trail->proof, cid_bytes(&passed->cid));
            continue;
        }
        if (step == WALK_DONE)
            arrive(trail, resolver_result(trail->resolver));
        if (step == WALK_DONE && trail->key.length > 0)
            ttl_cache_add(trail->steps, buffer_view(&trail->key), cid_bytes(&trail->cid),
                          trail->started_ms);
        resolver_free(trail->resolver);
        trail->resolver = NULL;
        if (step == WALK_FAILED)
            return step;
    }
    return WALK_DONE;
}
