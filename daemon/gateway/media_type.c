#include "daemon/gateway/media_type.h"

#include "blockstore/ipld/fingerprint.h"
#include "daemon/gateway/text_type.h"
#include "daemon/gateway/ttl_cache.h"
#include "runtime/base/file.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <ctype.h>
#include <dlfcn.h>
#include <magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define TYPES_PATH "/etc/mime.types"
#define SPACES " \t\r"

struct extension {
    struct table_entry entry;
    char *type;
    char name[];
};

struct media_types {
    struct table extensions;
    magic_t magic;
    __typeof__(magic_buffer) *identify;
    __typeof__(magic_close) *close;
    // libmagic takes as long as ten small requests, so its verdicts are kept, by their sample.
    struct ttl_cache verdicts;
    char verdict[128];
};

// HTML gets no charset, so that the page's own declaration counts.
static void add_extension(struct media_types *types, const char *name, const char *type)
{
    const size_t length = strlen(name);
    struct extension *extension = memory_zeroed(1, sizeof *extension + length + 1);
    for (size_t i = 0; i < length; i++)
        extension->name[i] = (char)tolower((uint8_t)name[i]);
    const struct view key = view_of(extension->name, length);
    if (table_find(&types->extensions, key) != NULL) {
        free(extension);
        return;
    }
    const bool is_text =
        text_starts_with(view_of_string(type), "text/") && strcmp(type, "text/html") != 0;
    extension->type = memory_printf("%s%s", type, is_text ? "; charset=utf-8" : "");
    table_add(&types->extensions, &extension->entry, key);
}

static bool load_extensions(struct media_types *types, struct error *error)
{
    struct buffer file = { 0 };
    const bool is_read =
        file_load(TYPES_PATH, 4 * MIB, &file) ||
        FAIL_ERRNO(error, STATUS_FAILED, "--http needs " TYPES_PATH ", of the package media-types");
    for (char *rest = (char *)buffer_string(&file), *line; (line = strsep(&rest, "\n")) != NULL;) {
        *strchrnul(line, '#') = '\0';
        const char *type = strtok_r(line, SPACES, &line);
        for (const char *name; type != NULL && (name = strtok_r(NULL, SPACES, &line)) != NULL;)
            add_extension(types, name, type);
    }
    buffer_fini(&file);
    return is_read;
}

// It looks at the bytes alone, and unpacks and parses nothing that a stranger may have published.
static bool load_magic(struct media_types *types, struct error *error)
{
    void *library = dlopen("libmagic.so.1", RTLD_LAZY | RTLD_LOCAL);
    __typeof__(magic_open) *open = NULL;
    __typeof__(magic_load) *load = NULL;
    if (library == NULL || (open = dlsym(library, "magic_open")) == NULL ||
        (load = dlsym(library, "magic_load")) == NULL ||
        (types->identify = dlsym(library, "magic_buffer")) == NULL ||
        (types->close = dlsym(library, "magic_close")) == NULL)
        return FAIL(error, STATUS_FAILED, "--http needs libmagic: %s", dlerror());
    types->magic = memory_require(open(MAGIC_MIME | MAGIC_NO_CHECK_COMPRESS | MAGIC_NO_CHECK_CDF |
                                       MAGIC_NO_CHECK_ELF | MAGIC_NO_CHECK_JSON));
    return load(types->magic, NULL) == 0 ||
           FAIL(error, STATUS_FAILED, "--http needs libmagic's database, which cannot be loaded");
}

struct media_types *media_types_open(struct error *error)
{
    struct media_types *types = NEW(struct media_types);
    if (load_extensions(types, error) && load_magic(types, error))
        return types;
    media_types_close(types);
    return NULL;
}

void media_types_close(struct media_types *types)
{
    TABLE_EACH (struct extension, extension, &types->extensions, entry) {
        table_remove(&types->extensions, &extension->entry);
        free(extension->type);
        free(extension);
    }
    if (types->magic != NULL)
        types->close(types->magic);
    ttl_cache_fini(&types->verdicts);
    free(types);
}

const char *media_type_of_name(const struct media_types *types, const char *name)
{
    const char *dot = strrchr(name, '.');
    char lower[32];
    size_t length = 0;
    for (; dot != NULL && dot[1 + length] != '\0' && length < sizeof lower; length++)
        lower[length] = (char)tolower((uint8_t)dot[1 + length]);
    const struct extension *extension =
        length == 0
            ? NULL
            : TABLE_FIND(&types->extensions, view_of(lower, length), struct extension, entry);
    return extension != NULL ? extension->type : NULL;
}

// libmagic says "TYPE; charset=NAME" of everything. It takes text that mentions a tag for HTML,
// and has types for source code, which a browser would not show.
static const char *ask_magic(struct media_types *types, struct view sample)
{
    const char *said = types->identify(types->magic, sample.data, sample.length);
    if (said == NULL)
        return "application/octet-stream";
    const char *charset = strchrnul(said, ';');
    struct view type = view_of(said, (size_t)(charset - said));
    if (text_starts_with(type, "text/x-") ||
        (text_is_word(type, "text/html") &&
         memchr(sample.data, '<', MIN(sample.length, 8)) == NULL))
        type = view_of_string("text/plain");
    if (!text_starts_with(type, "text/") || text_is_word(type, "text/html") ||
        strstr(charset, "binary") != NULL || strstr(charset, "unknown") != NULL)
        charset = "";
    else if (strstr(charset, "us-ascii") != NULL)
        charset = "; charset=utf-8";
    snprintf(types->verdict, sizeof types->verdict, "%.*s%s", VIEW_PRINTF(type), charset);
    return types->verdict;
}

const char *media_type_of_sample(struct media_types *types, struct view sample, uint64_t now_ms)
{
    const char *type = text_type_of(sample, sample.length == MEDIA_TYPE_SAMPLE_BYTES);
    if (type != NULL)
        return type;
    const struct fingerprint print = fingerprint_of(sample);
    const struct view key = view_of(&print, sizeof print);
    struct view known;
    if (ttl_cache_find(&types->verdicts, key, now_ms, &known))
        return (const char *)known.data;
    type = ask_magic(types, sample);
    ttl_cache_add(&types->verdicts, key, view_of(type, strlen(type) + 1), now_ms);
    return type;
}

bool media_type_is_active(const char *type)
{
    static const char *const marks[] = { "html", "xml", "xsl", "multipart/", "message/" };
    for (size_t i = 0; type != NULL && i < COUNT_OF(marks); i++)
        if (strcasestr(type, marks[i]) != NULL)
            return true;
    return type == NULL;
}
