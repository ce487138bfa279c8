// What users write: a glob with a path to try it on, and the lines of `get --list`.
#include "cli/commands/get_list.h"
#include "cli/files/wildcard.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static bool run_wildcard(struct view input)
{
    struct parts parts = parts_of(input);
    char *path = view_copy_string(parts_at(&parts, 1));
    struct wildcard wildcard;
    wildcard_init(&wildcard, view_of_string(path), true);
    REQUIRE(wildcard_matches(&wildcard, path));
    wildcard_fini(&wildcard);

    wildcard_init(&wildcard, parts_at(&parts, 0), false);
    const bool matches = wildcard_matches(&wildcard, path);
    for (char *slash; matches && (slash = strrchr(path, '/')) != NULL;) {
        *slash = '\0';
        REQUIRE(wildcard_leads_through(&wildcard, path));
    }
    wildcard_fini(&wildcard);
    free(path);
    parts_fini(&parts);
    return matches;
}

static void seed_wildcard(struct seeds *seeds)
{
    seeds_add_text(seeds, "a/**/[!x-z[:digit:]]?\\**.key" PART_SEPARATOR "a/b/c/dé*e.key");
}

const struct fuzz_target wildcard_target = { "wildcard", run_wildcard, seed_wildcard };

static bool run_get_list(struct view input)
{
    struct get_list list = { 0 };
    struct error error;
    const bool is_valid = get_list_parse(&list, input, "out", &error);
    REQUIRE(is_valid || error.status == STATUS_USAGE);
    for (size_t i = 1; is_valid && i < list.count; i++) {
        REQUIRE(list.items[i - 1].line < list.items[i].line);
        REQUIRE(list.items[i].path == NULL ||
                strcmp(list.items[0].resolved_path, list.items[i].resolved_path) != 0);
    }
    get_list_fini(&list);
    return is_valid;
}

static void seed_get_list(struct seeds *seeds)
{
    seeds_add_text(seeds,
                   "# note\r\nbafkqaaa/a\r\n\r\n/ipns/example.org\n data \t b/../c\nbafkqaaa/a");
}

const struct fuzz_target get_list_target = { "get_list", run_get_list, seed_get_list };
