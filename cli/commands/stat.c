#include "blockstore/unixfs/describe.h"
#include "cli/commands/reference.h"
#include "cli/ui/output.h"

#include <sys/param.h>

static void print_fields(json_t *object)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value) {
        if (json_is_integer(value))
            output_result(NULL, "%-11s %" JSON_INTEGER_FORMAT, key, json_integer_value(value));
        else
            output_result(NULL, "%-11s %s", key,
                          json_is_string(value) ? json_string_value(value)
                          : json_is_true(value) ? "yes"
                                                : "no");
    }
    json_decref(object);
}

static bool visit(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error)
{
    (void)context, (void)reader, (void)error;
    const struct entry *entry = item->entry;
    if (item->event != READ_ENTER)
        return true;
    json_t *object = describe_entry(item);
    json_object_set_new(object, "block_size", json_integer(entry->block_size));
    if (entry->type != ENTRY_OTHER)
        json_object_update_new(object,
                               json_pack("{s:I, s:I}", "links", (json_int_t)entry->link_count,
                                         "dag_size", (json_int_t)MIN(entry->dag_size, INT64_MAX)));
    if (entry->type == ENTRY_DIRECTORY)
        json_object_set_new(object, "sharded", json_boolean(entry->sharded));
    if (output_is_json())
        output_result(object, "%s", "");
    else
        print_fields(object);
    return true;
}

static bool run_stat(struct invocation *invocation, struct error *error)
{
    struct resolved_ref content;
    const bool done = reference_open_whole(&content, invocation, invocation->arguments.items[0],
                                           KEEP_CACHED, error) &&
                      resolved_ref_read(&content, (struct read_options){ 0 },
                                        &(struct read_visitor){ .visit = visit }, error);
    resolved_ref_close(&content);
    return done;
}

const struct command command_stat = {
    .name = "stat",
    .arguments = "REF",
    .summary = "Describe a file or directory from its first block",
    .examples = "blockfetch stat CID/data.bin",
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_stat,
};
