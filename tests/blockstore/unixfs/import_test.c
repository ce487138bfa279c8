// The vectors are those of IPIP-499, whose inputs are ChaCha20 key streams.
#include "blockstore/unixfs/directory_import.h"
#include "blockstore/unixfs/file_builder.h"
#include "tests/support/codecs.h"
#include "tests/support/memory_blocks.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

#include <openssl/evp.h>
#include <sys/param.h>

#define V0 "unixfs-v0-2015"
#define V1 "unixfs-v1-2025"
#define NO_METADATA ((struct unixfs_metadata){ 0 })

static struct importer importer;
static struct leaf_batch batch;
static size_t piece_bytes = 100003;
static struct error error;

static void clean_up(void)
{
    leaf_batch_fini(&batch);
}

TestSuite(unixfs_import, .fini = clean_up, .timeout = 120);

static void use_profile(const char *name)
{
    cr_assert(import_profile_choose(&(struct import_options){ .profile = name }, &importer.profile,
                                    &error));
}

struct input {
    uint64_t left;
    const char *text; // or NULL for the key stream
    EVP_CIPHER_CTX *cipher;
};

static size_t read_input(struct input *input, uint8_t *out, size_t capacity)
{
    const size_t length = MIN(capacity, input->left);
    input->left -= length;
    if (input->text != NULL) {
        memcpy(out, input->text, length);
        input->text += length;
    } else {
        memset(out, 0, length);
        cr_assert(EVP_EncryptUpdate(input->cipher, out, &(int){ 0 }, out, (int)length));
    }
    return length;
}

// Pushes the bytes in pieces that have nothing to do with the chunks, as a socket gives them.
static bool import_input(struct input *input, struct imported *root)
{
    struct file_builder builder = { .importer = &importer };
    bool imported = true;
    uint64_t offset = 0;
    for (leaf_batch_start(&batch, &importer.profile, NO_METADATA);;
         leaf_batch_follow(&batch, &batch)) {
        for (struct span room; (room = leaf_batch_room(&batch)).length > 0;) {
            const size_t length = read_input(input, room.data, MIN(room.length, piece_bytes));
            leaf_batch_fill(&batch, length, input->left == 0);
        }
        for (size_t i = 0; i < leaf_batch_group_count(&batch); i++)
            leaf_batch_hash(&batch, i);
        for (size_t i = 0; imported && i < batch.count; i++) {
            const struct file_leaf *leaf = &batch.leaves[i];
            cr_assert_eq(leaf->offset, offset);
            offset += leaf->data.length;
            imported = import_emit(&importer, &leaf->imported.cid, leaf->block, &error);
        }
        imported = imported && file_builder_add(&builder, &batch, &error);
        if (!imported || batch.is_last)
            break;
    }
    *root = builder.root;
    file_builder_fini(&builder);
    return imported;
}

static struct input key_stream(const char *seed, uint64_t length)
{
    uint8_t key[HASH_MAX_DIGEST_BYTES];
    hash_compute(HASH_SHA2_256, view_of_string(seed), key);
    const struct input input = { length, NULL, EVP_CIPHER_CTX_new() };
    cr_assert(EVP_EncryptInit(input.cipher, EVP_chacha20(), key, (const uint8_t[16]){ 0 }));
    return input;
}

static struct input text(const char *content)
{
    return (struct input){ strlen(content), content, NULL };
}

static struct imported file_of(struct input input)
{
    struct imported file;
    cr_assert(import_input(&input, &file), "%s", error.message);
    EVP_CIPHER_CTX_free(input.cipher);
    return file;
}

static struct imported directory_of(const char *seed, size_t count, size_t name_length,
                                    size_t last_name_length)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz01234567890-_";
    const struct imported child = file_of(text("x"));
    struct input stream = key_stream(seed, UINT64_MAX);
    struct directory_builder builder = { 0 };
    for (size_t i = 1; i <= count; i++) {
        uint8_t name[32];
        size_t length = i < count ? name_length : last_name_length;
        read_input(&stream, name, length);
        for (size_t j = 0; j < length; j++)
            name[j] = alphabet[name[j] % strlen(alphabet)];
        directory_builder_add(&builder, view_of(name, length), &child);
    }
    struct imported directory;
    cr_assert(import_directory(&importer, &builder, NO_METADATA, &directory, &error));
    directory_builder_fini(&builder);
    EVP_CIPHER_CTX_free(stream.cipher);
    return directory;
}

static void assert_cid(struct imported imported, const char *expected)
{
    const struct cid_text actual = cid_format(&imported.cid);
    cr_assert_str_eq(actual.text, expected);
}

Test(unixfs_import, vectors_of_the_2015_profile)
{
    use_profile(V0);
    assert_cid(file_of(text("")), "QmbFMke1KXqnYyBBWxB74N4c5SBnJMVAiMNRcGu6x1AwQH");
    assert_cid(directory_of("", 0, 0, 0), "QmUNLLsPACCz1vLxQVkXqqLX5R1X345qqfHbsf67hvA3Nn");
    assert_cid(file_of(text("hello world")), "Qmf412jQZiuVUtdgnB36FXFX7xg5V6KEbSJ4dpQuhkLyfD");
    assert_cid(file_of(key_stream("chunk-v0-seed", 262144)),
               "QmWmRj3dFDZdb6ABvbmKhEL6TmPbAfBZ1t5BxsEyJrcZhE");
    assert_cid(file_of(key_stream("chunk-v0-seed", 262145)),
               "QmYyLxtzZyW22zpoVAtKANLRHpDjZtNeDjQdJrcQNWoRkJ");
    assert_cid(file_of(key_stream("v0-seed", 45613056)),
               "QmUbBALi174SnogsUzLpYbD4xPiBSFANF4iztWCsHbMKh2");
    assert_cid(file_of(key_stream("v0-seed", 45613057)),
               "QmV81WL765sC8DXsRhE5fJv2rwhS4icHRaf3J9Zk5FdRnW");
    assert_cid(directory_of("hamt-unixfs-v0-2015", 4096, 30, 30),
               "QmX5GtRk3TSSEHtdrykgqm4eqMEn3n2XhfkFAis5fjyZmN");
    assert_cid(directory_of("hamt-unixfs-v0-2015", 4033, 31, 31),
               "QmeMiJzmhpJAUgynAcxTQYek5PPKgdv3qEvFsdV3XpVnvP");
}

Test(unixfs_import, vectors_of_the_2025_profile)
{
    use_profile(V1);
    assert_cid(file_of(text("")), "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku");
    assert_cid(directory_of("", 0, 0, 0),
               "bafybeiczsscdsbs7ffqz55asqdf3smv6klcw3gofszvwlyarci47bgf354");
    assert_cid(file_of(text("hello world")),
               "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e");
    assert_cid(file_of(key_stream("chunk-v1-seed", 1048576)),
               "bafkreiacndfy443ter6qr2tmbbdhadvxxheowwf75s6zehscklu6ezxmta");
    assert_cid(file_of(key_stream("chunk-v1-seed", 1048577)),
               "bafybeigmix7t42i6jacydtquhet7srwvgpizfg7gjbq7627d35mjomtu64");
    assert_cid(directory_of("hamt-unixfs-v1-2025", 4766, 11, 21),
               "bafybeic3h7rwruealwxkacabdy45jivq2crwz6bufb5ljwupn36gicplx4");
    assert_cid(directory_of("hamt-unixfs-v1-2025", 4766, 11, 22),
               "bafybeiegvuterwurhdtkikfhbxcldohmxp566vpjdofhzmnhv6o4freidu");
}

Test(unixfs_import, gigabyte_vectors_of_the_2025_profile)
{
    use_profile(V1);
    assert_cid(file_of(key_stream("v1-2025-seed", 1073741824)),
               "bafybeihmf37wcuvtx4hpu7he5zl5qaf2ineo2lqlfrapokkm5zzw7zyhvm");
    assert_cid(file_of(key_stream("v1-2025-seed", 1073741825)),
               "bafybeibdsi225ugbkmpbdohnxioyab6jsqrmkts3twhpvfnzp77xtzpyhe");
}

struct subtree {
    uint64_t dag_bytes;
    unsigned height;
    bool is_full;
};

// Appends the file's content, checking its layout and every size that it states.
static struct subtree check_file(const struct memory_blocks *blocks, const struct cid *cid,
                                 struct buffer *content)
{
    const struct block *block = memory_blocks_find(blocks, cid);
    cr_assert_not_null(block);
    struct dag_pb_node outer;
    struct unixfs_node node;
    cr_assert(unixfs_decode_block(block->data, &outer, &node, &error));
    const size_t start = content->length;
    buffer_append(content, node.data);
    struct subtree tree = { .dag_bytes = block->data.length, .is_full = true };
    struct block_size_cursor cursor = { 0 };
    struct dag_pb_link link;
    for (size_t offset = 0; dag_pb_next_link(&outer, &offset, &link);) {
        const size_t child_start = content->length;
        const struct subtree child = check_file(blocks, &link.cid, content);
        uint64_t size = 0;
        cr_assert(unixfs_next_block_size(&node, &cursor, &size) &&
                  size == content->length - child_start && link.size == child.dag_bytes &&
                  tree.is_full && (tree.height == 0 || tree.height == child.height + 1));
        tree =
            (struct subtree){ tree.dag_bytes + child.dag_bytes, child.height + 1, child.is_full };
    }
    cr_assert_eq(node.file_size, content->length - start);
    tree.is_full &= tree.height == 0 ? node.data.length == importer.profile.chunker.max_bytes
                                     : outer.link_count == importer.profile.max_links;
    return tree;
}

Test(unixfs_import, a_file_of_any_size_is_balanced_and_reads_back)
{
    use_profile(V0);
    cr_assert(chunker_parse("size-2", &importer.profile.chunker, &error));
    importer.profile.max_links = 3;
    struct buffer original = { 0 };
    for (unsigned size = 0, height = 0, capacity = 2; size < 170; size++) {
        if (size > capacity) {
            height++;
            capacity *= 3;
        }
        struct memory_blocks *blocks = memory_blocks_new(0);
        importer.sink = &blocks->sink;
        const struct imported file = file_of(text(buffer_string(&original)));
        struct buffer content = { 0 };
        const struct subtree tree = check_file(blocks, &file.cid, &content);
        cr_assert(view_equal(buffer_view(&content), buffer_view(&original)), "size %u", size);
        cr_assert(tree.height == height && tree.dag_bytes == file.dag_bytes, "size %u", size);
        buffer_append_byte(&original, (uint8_t)(1 + size));
        buffer_fini(&content);
        memory_blocks_free(blocks);
    }
    buffer_fini(&original);
}

Test(unixfs_import, the_pieces_in_which_bytes_are_pushed_do_not_move_a_cut)
{
    static const char *const chunkers[] = { "size-1000", "buzhash", "rabin", "rabin-16-512-99999" };
    static const size_t pieces[] = { 13, 4097, 2 * MIB };
    use_profile(V0);
    for (size_t i = 0; i < COUNT_OF(chunkers); i++) {
        cr_assert(chunker_parse(chunkers[i], &importer.profile.chunker, &error));
        const struct cid_text expected =
            cid_format((struct cid[]){ file_of(key_stream("", 3 * MIB)).cid });
        for (size_t j = 0; j < COUNT_OF(pieces); j++) {
            piece_bytes = pieces[j];
            assert_cid(file_of(key_stream("", 3 * MIB)), expected.text);
        }
    }
}

Test(unixfs_import, options_that_kubo_refuses_or_mishandles_are_refused)
{
    static const char *const chunkers[] = {
        "",
        "size",
        "size-",
        "size-0",
        "size-2096897",
        "size-1-2",
        "buzhash-1",
        "rabin-",
        "rabin-47",
        "rabin-1397932",
        "rabin-16-32",
        "rabin-15-32-64",
        "rabin-32-32-64",
        "rabin-16-64-64",
        "rabin-16-32-2096897",
        "rabin-avg:16-32-64",
        "rabin-16-32-64-128",
        "fastcdc",
    };
    for (size_t i = 0; i < COUNT_OF(chunkers); i++) {
        cr_assert_not(chunker_parse(chunkers[i], &importer.profile.chunker, &error), "%s",
                      chunkers[i]);
        cr_assert_eq(error.status, STATUS_USAGE);
    }
    static const struct import_options others[] = { { .hash = "sha1" },
                                                    { .hash = "identity" },
                                                    { .hash = "blake3", .cid_version = "0" } };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        cr_assert_not(import_profile_choose(&others[i], &importer.profile, &error));
        cr_assert_eq(error.status, STATUS_USAGE);
    }
}

static uint64_t puts_until_failure;

static bool put_until_full(struct block_sink *sink, const struct cid *cid, struct view data,
                           struct error *failure)
{
    (void)sink, (void)cid, (void)data;
    return puts_until_failure-- > 0 || FAIL(failure, STATUS_STORAGE, "full");
}

static struct directory_builder many_entries(const struct imported *child)
{
    struct directory_builder builder = { 0 };
    for (unsigned i = 0; i < 300; i++) {
        char name[1000];
        snprintf(name, sizeof name, "%0999u", i);
        directory_builder_add(&builder, view_of_string(name), child);
    }
    return builder;
}

Test(unixfs_import, a_failure_of_the_sink_at_any_block_ends_the_import)
{
    use_profile(V0);
    cr_assert(chunker_parse("size-1", &importer.profile.chunker, &error));
    importer.profile.max_links = 2;
    struct imported root = file_of(text("x"));
    struct directory_builder builder = many_entries(&root);
    importer.sink = &(struct block_sink){ put_until_full };
    for (uint64_t allowed = 0;; allowed++) {
        struct input input = text("eleven byte");
        puts_until_failure = allowed;
        importer.block_count = 0;
        if (import_input(&input, &root) &&
            import_directory(&importer, &builder, NO_METADATA, &root, &error)) {
            cr_assert(importer.block_count == allowed && allowed > 50);
            break;
        }
        cr_assert(importer.block_count == allowed + 1 && error.status == STATUS_STORAGE);
    }
    directory_builder_fini(&builder);
}

Test(unixfs_import, a_repeated_name_is_refused_flat_or_sharded)
{
    use_profile(V0);
    struct imported root = file_of(text("x"));
    struct directory_builder builders[] = { { .entry_count = 0 }, many_entries(&root) };
    for (size_t i = 0; i < COUNT_OF(builders); i++) {
        directory_builder_add(&builders[i], LITERAL("twin"), &root);
        directory_builder_add(&builders[i], LITERAL("twin"), &root);
        cr_assert_not(import_directory(&importer, &builders[i], NO_METADATA, &root, &error));
        assert_contains(error.message, "\"twin\" is listed twice");
        directory_builder_fini(&builders[i]);
    }
}

Test(unixfs_import, two_names_with_one_hash_fit_only_into_a_flat_directory)
{
    // Found by running MurmurHash3 backwards.
    static const char *const twins[] = {
        "\xe0\x78\xf9\x8f\x70\xe7\x72\xb4\x2d\xfc\x84\x5f\x29\xbd\x9d\xfd",
        "\xe9\xd0\x7c\x18\xe3\x90\x77\x6a\x67\xb3\xf0\x2c\xfb\xef\x69\x85"
    };
    use_profile(V0);
    const struct imported file = file_of(text("x"));
    struct directory_builder builders[] = { { .entry_count = 0 }, many_entries(&file) };
    for (size_t i = 0; i < COUNT_OF(builders); i++) {
        struct imported root;
        directory_builder_add(&builders[i], view_of_string(twins[0]), &file);
        directory_builder_add(&builders[i], view_of_string(twins[1]), &file);
        cr_assert_eq(import_directory(&importer, &builders[i], NO_METADATA, &root, &error), i == 0);
        directory_builder_fini(&builders[i]);
    }
    cr_assert_eq(error.status, STATUS_INVALID);
    assert_contains(error.message, "have the same hash");
}
