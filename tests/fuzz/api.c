// What the API parses: multipart bodies, queries, and blocks to convert.
#include "blockstore/ipld/dag_convert.h"
#include "daemon/api/add_options.h"
#include "daemon/api/endpoints.h"
#include "daemon/api/pin_filter.h"
#include "daemon/api/upload_tree.h"
#include "tests/fuzz/fuzz.h"

static void log_part(struct multipart *reader, struct buffer *log)
{
    buffer_append_prefixed(log, buffer_view(&reader->field_name));
    buffer_append_prefixed(log, buffer_view(&reader->file_name));
    buffer_append_prefixed(log, buffer_view(&reader->content_type));
}

// Logs all that it reads. Each piece lies in memory of its exact size.
static bool read_body(const char *type, struct view body, size_t piece_bytes, struct buffer *log)
{
    struct multipart reader;
    struct error error;
    enum multipart_event event =
        multipart_init(&reader, type, &error) ? MULTIPART_NEEDS_MORE : MULTIPART_MALFORMED;
    for (bool is_in_part = false; event == MULTIPART_NEEDS_MORE && body.length > 0;) {
        struct blob *piece = blob_copy(take_up_to(&body, piece_bytes));
        struct view input = blob_view(piece), data;
        while ((event = multipart_next(&reader, &input, &data, &error)) == MULTIPART_PART ||
               event == MULTIPART_DATA || event == MULTIPART_PART_END) {
            REQUIRE(is_in_part == (event != MULTIPART_PART) &&
                    (event != MULTIPART_DATA || data.length > 0));
            is_in_part = event != MULTIPART_PART_END;
            if (event == MULTIPART_DATA)
                buffer_append(log, data);
            else
                log_part(&reader, log);
        }
        REQUIRE(event == MULTIPART_MALFORMED || input.length == 0);
        blob_release(piece);
    }
    multipart_fini(&reader);
    return event == MULTIPART_END;
}

// The parts are a Content-Type and a body, which must give the same however it is cut.
static bool run_multipart(struct view input)
{
    struct parts parts = parts_of(input);
    char *type = view_copy_string(parts_at(&parts, 0));
    const struct view body = parts_at(&parts, 1);
    struct buffer whole = { 0 };
    const bool is_valid = read_body(type, body, SIZE_MAX, &whole);
    for (size_t piece_bytes = 1; piece_bytes < 30; piece_bytes = 2 * piece_bytes + 1) {
        struct buffer cut = { 0 };
        REQUIRE(read_body(type, body, piece_bytes, &cut) == is_valid);
        REQUIRE(view_equal(buffer_view(&cut), buffer_view(&whole)));
        buffer_fini(&cut);
    }
    buffer_fini(&whole);
    free(type);
    parts_fini(&parts);
    return is_valid;
}

static void seed_multipart(struct seeds *seeds)
{
    seeds_add_text(
        seeds,
        "multipart/form-data; charset=x; boundary=\"b-b\"" PART_SEPARATOR
        "--b-b\r\nContent-Disposition: form-data; name=\"file?mode=0644\"; filename=\"a\\\";b\"\r\n"
        "Content-Type: application/symlink; x=y\r\n\r\n\r\r\n--b-\r\n-\r\n--b-b "
        "\r\n\r\n\r\n--b-b--\r\n");
    seeds_add_text(seeds, "multipart/form-data;boundary=b" PART_SEPARATOR "preamble\r\n--b--");
}

const struct fuzz_target multipart_target = { "multipart", run_multipart, seed_multipart };

static void check_paths(const struct string_list *names)
{
    struct upload_tree tree = { .is_wrapped = true };
    const struct imported entry = { example_cid(1, CODEC_RAW), 1 };
    struct buffer path = { 0 };
    struct error error;
    for (size_t i = 0; i < names->count; i++) {
        if (!query_value_decode(view_of_string(names->items[i]), &path, &error) ||
            !upload_path_clean(&path, &error))
            continue;
        const char *text = buffer_string(&path);
        REQUIRE(text[0] != '/' && strstr(text, "//") == NULL && strstr(text, "/../") == NULL);
        upload_tree_attach(&tree, view_of_string(text), &entry);
    }
    upload_tree_fini(&tree);
    REQUIRE(table_count(&tree.by_path) == 0);
    buffer_fini(&path);
}

// The parts are a command and a query, which is also read as an `add`'s and as a filter of pins.
static bool run_arguments(struct view input)
{
    struct parts parts = parts_of(input);
    struct view argument;
    const struct rpc_endpoint *endpoint = endpoint_find(parts_at(&parts, 0), &argument);
    struct rpc_arguments arguments = { 0 };
    struct error error;
    const bool is_valid = arguments_parse(&arguments, parts_at(&parts, 1), &error) &&
                          endpoint != NULL &&
                          arguments_check(&arguments, &endpoint->options, &error);
    REQUIRE(arguments.options.count % 2 == 0);
    struct import_profile profile;
    REQUIRE(!add_profile(&arguments, &profile, &error) || profile.max_links >= 2);
    struct unixfs_metadata metadata;
    REQUIRE(!add_metadata(&arguments, PART_FILE, parts_at(&parts, 2), &metadata, &error) ||
            (metadata.mode <= 07777 && metadata.mtime_nanoseconds < 1000000000));
    struct pin_filter filter;
    REQUIRE(!pin_filter_parse(&filter, &arguments, &error) ||
            (filter.limit >= 1 && filter.limit <= PIN_FILTER_MAX_LIMIT));
    pin_filter_fini(&filter);
    check_paths(&arguments.values);
    arguments_fini(&arguments);
    parts_fini(&parts);
    return is_valid;
}

static void seed_arguments(struct seeds *seeds)
{
    seeds_add_text(seeds, "add" PART_SEPARATOR
                          "arg=a%2Fb+c&arg=./a//d&pin&inline=false&cid-version=1&chunker=size-9&"
                          "max-file-links=7&preserve-mode=true&preserve-mtime=1" PART_SEPARATOR
                          "file?mode=020000000755&mtime=5&mtime-nsecs=6");
    seeds_add_text(
        seeds,
        "pin/ls/x" PART_SEPARATOR
        "cid=bafkqaaa,bafkqaaa&status=queued,failed&limit=5&match=ipartial&"
        "before=2020-07-27T17:32:28.1234%2B02:00&after=2020-07-27T17:32:28Z&meta={\"a\":\"b\"}");
}

const struct fuzz_target arguments_target = { "arguments", run_arguments, seed_arguments };

static bool copy_dag_cbor(struct view input, struct buffer *out)
{
    struct error error;
    return dag_convert(CODEC_DAG_CBOR, input, view_of(NULL, 0), CODEC_DAG_CBOR, out, &error);
}

// The first byte picks the codec, and a second part is a path.
static bool run_convert(struct view input)
{
    static const uint64_t codecs[] = { CODEC_DAG_JSON, CODEC_DAG_CBOR, CODEC_DAG_PB, CODEC_RAW };
    const uint64_t codec = codecs[take_byte(&input) % COUNT_OF(codecs)];
    struct parts parts = parts_of(input);
    struct buffer cbor = { 0 }, json = { 0 };
    struct error error;
    const bool is_valid = dag_convert(codec, parts_at(&parts, 0), parts_at(&parts, 1),
                                      CODEC_DAG_CBOR, &cbor, &error) &&
                          is_stable(buffer_view(&cbor), copy_dag_cbor) &&
                          dag_convert(CODEC_DAG_CBOR, buffer_view(&cbor), view_of(NULL, 0),
                                      CODEC_DAG_JSON, &json, &error);
    buffer_fini(&cbor);
    buffer_fini(&json);
    parts_fini(&parts);
    return is_valid;
}

static void seed_convert(struct seeds *seeds)
{
    seeds_add_text(seeds, "0{\"a\":[1,-2,1.5e30,true,null,\"\\u2028\\n\",{\"/\":\"bafkqaaa\"},{\"/"
                          "\":{\"bytes\":\"AAE\"}}]}" PART_SEPARATOR "a");
    seeds_add_text(seeds, "1\xa2\x62zz\x82\xf9\x3c\x01\x38\x05\x61y\x41x");
    seeds_add_text(seeds, "2\x0a\x02\x08\x01");
}

const struct fuzz_target convert_target = { "convert", run_convert, seed_convert };
