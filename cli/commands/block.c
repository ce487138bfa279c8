#include "blockstore/ipld/links.h"
#include "cli/commands/destination.h"
#include "cli/commands/reference.h"
#include "cli/files/scan/local_file.h"
#include "cli/ui/output.h"
#include "runtime/base/file.h"

#include <inttypes.h>
#include <unistd.h>

static struct short_text codec_text(uint64_t code)
{
    struct short_text name;
    const struct codec *codec = codec_by_code(code);
    if (codec != NULL && codec->is_supported)
        snprintf(name.text, sizeof name.text, "%s", codec->name);
    else
        snprintf(name.text, sizeof name.text, "0x%" PRIx64, code);
    return name;
}

static json_t *describe_block(const struct block *block)
{
    return json_pack("{ss ss sI}", "cid", cid_format(&block->cid).text, "codec",
                     codec_text(block->cid.codec).text, "size", (json_int_t)block->data.length);
}

static struct block *await_block(struct resolved_ref *content, struct error *error)
{
    content->source->want(content->source, &(struct want){ .cid = content->cid });
    struct delivery delivery = { 0 };
    while (walk_take_single(content->source, &delivery, error) == WALK_WAITING &&
           resolved_ref_pause(content, WALK_WAITING, error))
        continue;
    return delivery.block;
}

static struct block *fetch_argument(struct invocation *invocation, struct error *error)
{
    struct resolved_ref content;
    const bool found = reference_open_whole(&content, invocation, invocation->arguments.items[0],
                                            KEEP_CACHED, error);
    struct block *block = found ? await_block(&content, error) : NULL;
    resolved_ref_close(&content);
    return block;
}

static bool run_get(struct invocation *invocation, struct error *error)
{
    struct block *block = fetch_argument(invocation, error);
    const bool written =
        block != NULL && (file_write(STDOUT_FILENO, block->data) ||
                          FAIL_ERRNO(error, STATUS_STORAGE, "cannot write to standard output"));
    block_release(block);
    return written;
}

static bool run_stat(struct invocation *invocation, struct error *error)
{
    struct block *block = fetch_argument(invocation, error);
    if (block == NULL)
        return false;
    output_result(describe_block(block), "%s %s %zu", cid_format(&block->cid).text,
                  codec_text(block->cid.codec).text, block->data.length);
    block_release(block);
    return true;
}

static bool read_prefix(const struct invocation *invocation, struct cid_prefix *prefix,
                        struct error *error)
{
    *prefix = (struct cid_prefix){ 1, CODEC_RAW, HASH_SHA2_256, SHA2_256_BYTES };
    const char *hash = option_value(invocation, "hash");
    if (hash != NULL && !hash_by_name(hash, &prefix->hash, &prefix->digest_length, error))
        return FAIL_WITHIN(error, "--hash");
    const char *name = option_value(invocation, "codec");
    const struct codec *codec = codec_by_name(name != NULL ? name : "raw");
    if (codec == NULL || !codec->is_supported)
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a codec that --codec takes (see --help)",
                    name);
    prefix->codec = codec->code;
    return true;
}

static bool read_input(const char *path, struct blob *data, struct error *error)
{
    const int fd = input_open(path, error);
    if (fd < 0)
        return false;
    const bool read = file_read(fd, data->data, data->length, &data->length) ||
                      FAIL_ERRNO(error, STATUS_FAILED, "cannot read %s", input_name(path));
    close(fd);
    return read && (data->length <= BLOCK_MAX_BYTES ||
                    FAIL(error, STATUS_INVALID,
                         "%s is over the limit of 2 MiB for a block; use put", input_name(path)));
}

static struct block *read_block(const char *path, struct cid_prefix prefix, struct error *error)
{
    struct blob *data = blob_new(BLOCK_MAX_BYTES + 1);
    struct block *block = NULL;
    struct cid cid;
    if (read_input(path, data, error) && cid_compute(prefix, blob_view(data), &cid, error))
        block = block_new(&cid, blob_view(data), data);
    blob_release(data);
    return block;
}

static bool accept_link(void *context, const struct cid *link, uint64_t size_hint,
                        struct error *error)
{
    (void)context, (void)link, (void)size_hint, (void)error;
    return true;
}

static bool store_block(struct invocation *invocation, const struct block *block, bool pins,
                        struct pin_request *pin, struct error *error)
{
    struct client *client = invocation_client(invocation, error);
    if (client == NULL)
        return false;
    struct block_sink *sink = client_sink(client, (struct sink_options){ .for_cache = !pins });
    pin->root = block->cid;
    if (!sink->put(sink, &block->cid, block->data, error) ||
        !destination_commit(client, pins, pin, error))
        return false;
    json_t *result = describe_block(block);
    json_object_set_new(result, "pinned", json_boolean(pins));
    output_result(result, "%s", cid_format(&block->cid).text);
    return true;
}

static bool run_put(struct invocation *invocation, struct error *error)
{
    const bool pins = option_is_on(invocation, "pin");
    struct pin_request pin;
    struct cid_prefix prefix;
    if (!read_prefix(invocation, &prefix, error) ||
        !destination_pin_request(invocation, pins, &pin, error))
        return false;
    const char *path = invocation->arguments.count > 0 ? invocation->arguments.items[0] : "-";
    struct block *block = read_block(path, prefix, error);
    const bool stored = block != NULL && links_each(block, accept_link, NULL, error) &&
                        store_block(invocation, block, pins, &pin, error);
    block_release(block);
    return stored;
}

const struct command command_block_get = {
    .name = "block get",
    .arguments = "REF",
    .summary = "Write one block's bytes",
    .examples = "blockfetch block get CID > block.bin",
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_get,
};

const struct command command_block_stat = {
    .name = "block stat",
    .arguments = "REF",
    .summary = "Print one block's CID, codec and size",
    .examples = "blockfetch block stat --offline CID",
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_stat,
};

static const struct command_option put_options[] = {
    { "codec", 0, "NAME", "raw, dag-pb, dag-cbor or the like (raw)" },
    { "hash", 0, "NAME", "blake3, sha3-512 or the like (sha2-256)" },
    { "pin", 0, NULL, "Pin it, with all that it links to" },
    PIN_OPTIONS,
    { 0 },
};

const struct command command_block_put = {
    .name = "block put",
    .arguments = "[FILE|-]",
    .summary = "Store up to 2 MiB as one block, and print its CID",
    .details = "Without --pin the block goes to the cache, from which it may be evicted.",
    .examples = "printf hello | blockfetch block put\n"
                "blockfetch block put --codec dag-json --pin node.json",
    .options = put_options,
    .max_arguments = 1,
    .needs = NEEDS_REPOSITORY,
    .run = run_put,
};
