#include "cli/files/path_glob.h"

#include "tests/support/random.h"
#include "tests/support/shell.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(path_glob, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

// Whether the glob covers the path or a directory above it. A directory's path ends in a slash.
static bool covers_in(const char *root, const char *glob, const char *path)
{
    struct string_list texts = { 0 };
    string_list_add(&texts, view_of_string(glob));
    struct path_globs globs;
    path_globs_init(&globs, &texts, root);
    bool covered = false;
    bool is_reachable = true;
    for (size_t end = 0; !covered && path[end] != '\0'; end += path[end] == '/') {
        end += strcspn(path + end, "/");
        char *start = view_copy_string(view_of(path, end));
        covered = path_globs_match(&globs, start, path[end] == '/');
        is_reachable &= covered || path_globs_lead_through(&globs, start);
        free(start);
    }
    cr_assert(!covered || is_reachable, "%s does not lead to %s", glob, path);
    cr_assert_eq(globs.items[0].has_matched, covered);
    path_globs_fini(&globs);
    string_list_fini(&texts);
    return covered;
}

static bool covers(const char *glob, const char *path)
{
    return covers_in("root", glob, path);
}

Test(path_glob, wildcards_go_by_character)
{
    static const char *const cases[][3] = {
        // a glob, what it covers, and what it does not
        { "**/*.key", "id.key", "id.keys" },
        { "a/**/b", "a/b", "a/xb" },
        { "a/**.key", "a/b/c.key", "b/c.key" },
        { "a/**", "a/b/c", "a/" },
        { "a/***", "x/a/", "a" },
        { "./a", "a", "x/a" },
        { "a//b/./c", "a/b/c", "a/c" },
        { "caf?", "café", "caf" },
        { "??", "日本", "é" },
        { "?", "\xff", "\xc3\xff" },
        { "[à-ü]", "é", "\xc3" },
        { "[!é]", "è", "é" },
        { "a[!x]b", "a-b", "a/b" },
        { "\\*", "*", "a" },
        { "a[1].txt", "a[1].txt", "a2.txt" },
        { "*.key \r", "id.key", "id.key2" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_expect(covers(cases[i][0], cases[i][1]), "%s %s", cases[i][0], cases[i][1]);
        cr_expect_not(covers(cases[i][0], cases[i][2]), "%s %s", cases[i][0], cases[i][2]);
    }
}

Test(path_glob, many_stars_take_no_exponential_time)
{
    struct buffer glob = { 0 };
    struct buffer path = { 0 };
    for (int i = 0; i < 60; i++) {
        buffer_printf(&glob, "**/*a**a");
        buffer_printf(&path, "aaaaaaaa/");
    }
    buffer_printf(&glob, "b");
    cr_assert_not(covers(buffer_string(&glob), buffer_string(&path)));
    buffer_fini(&glob);
    buffer_fini(&path);
}

Test(path_glob, a_local_path_into_the_root_is_understood)
{
    const char *here = run_ok("mkdir -p pr/sub 'x[1]' && ln -s pr link && pwd");
    setenv("HOME", here, true);
    const char *const roots[] = { "pr", "./pr/", "link", "pr/sub/..",
                                  sandbox_printf("%s/pr", here) };
    const char *const globs[] = { "pr/sub/id.key",   "./pr/sub/*.key",
                                  "link/sub/id.key", "pr//sub/../sub/",
                                  "~/pr/**/id.key",  sandbox_printf("%s/pr/sub/id.key", here) };
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        for (size_t j = 0; j < COUNT_OF(globs); j++) {
            cr_expect(covers_in(roots[i], globs[j], "sub/id.key"), "%s %s", roots[i], globs[j]);
            cr_expect_not(covers_in(roots[i], globs[j], "other/id.pub"));
        }
    }
    cr_expect(covers_in("x[1]", "x[1]/*.key", "id.key"));
    cr_expect(covers_in("not/yet", "./not/yet/id.key", "id.key"));
    cr_expect(covers_in("/elsewhere/data", "data/id.key", "id.key"));
    cr_expect(covers_in("pr", "pr/id.key", "pr/id.key"));
    cr_expect_not(covers_in("pr", "pr/id.key", "sub/id.key"));
    cr_expect_not(covers_in("pr", "pr/", "id.key"));
    cr_assert_eq(chdir("pr/sub"), 0);
    cr_expect(covers_in("..", "../id.key", "id.key"));
    cr_expect(covers_in("..", "./id.key", "sub/id.key"));
    cr_expect(covers_in(".", "../sub/id.key", "id.key"));
    cr_assert_eq(chdir(here), 0);
}

Test(path_glob, unsupported_syntax_must_name_something_literally)
{
    static const char *const texts[] = { "*.{key,pem}", "!keep",       "@(a|b)",    "*.key,*.pem",
                                         "[ab",         "a\\",         "^a",        "[[:alfa:]a",
                                         " a",          "- a",         "data,logs", "data, logs",
                                         "a;b",         "*.key *.pem", "a\nb",      "'*.key'",
                                         "\"a\"",       "a?(b)",       ":!a" };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct string_list list = { 0 };
        string_list_add(&list, view_of_string(texts[i]));
        struct path_globs globs;
        path_globs_init(&globs, &list, "root");
        struct error error;
        cr_assert_not(path_globs_match(&globs, "id.key", false));
        cr_assert_not(path_globs_check(&globs, "--exclude", &error), "%s", texts[i]);
        cr_assert_eq(error.status, STATUS_USAGE);
        cr_assert(path_globs_match(&globs, texts[i], false));
        cr_assert(path_globs_check(&globs, "--exclude", &error));
        path_globs_fini(&globs);
        string_list_fini(&list);
    }
}

Test(path_glob, what_only_resembles_unsupported_syntax_may_match_nothing)
{
    static const char *const texts[] = { "*.[c,h]",       "[|{}]",    "a\\,b", "My Documents",
                                         "Copy of *.txt", "*(1).jpg", "it's",  "*.key\r\n" };
    struct string_list list = { 0 };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        string_list_add(&list, view_of_string(texts[i]));
    struct path_globs globs;
    path_globs_init(&globs, &list, "root");
    struct error error;
    cr_assert(path_globs_check(&globs, "--exclude", &error), "%s", error.message);
    path_globs_fini(&globs);
    string_list_fini(&list);
}

static void make_tree(const char *directory, int levels, struct string_list *paths)
{
    static const char *const directories[] = { "a", "ab", "B.c" };
    static const char *const files[] = { "b", "a.c", "1", "]" };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        string_list_add(paths, view_of_string(sandbox_printf("%s%s", directory, files[i])));
        write_random_file(sandbox_printf("root/%s%s", directory, files[i]), 0, 0);
    }
    for (size_t i = 0; levels > 0 && i < COUNT_OF(directories); i++) {
        const char *path = sandbox_printf("%s%s/", directory, directories[i]);
        string_list_add(paths, view_of_string(path));
        cr_assert_eq(mkdir(sandbox_printf("root/%s", path), 0700), 0);
        make_tree(path, levels - 1, paths);
    }
}

#define PICK(random, array) (array)[random_below(random, COUNT_OF(array))]

// The two differ in whether a slash in the middle anchors, and in what `**` may stand for.
static const char *random_glob(struct random *random, bool for_rsync)
{
    static const char *const parts[] = { "a",   "a",    "b",     "*",           "*",
                                         "?",   ".c",   "[ab]",  "[!a]",        "[^b]",
                                         "\\a", "[]a]", "[A-a]", "[[:digit:]B]" };
    const uint64_t names = 1 + random_below(random, 3);
    const char *glob = random_chance(random, 30) || (for_rsync && names > 1) ? "/" : "";
    for (uint64_t i = 0; i < names; i++) {
        const char *first = PICK(random, parts);
        const char *second = random_chance(random, 40) ? PICK(random, parts) : "";
        if (random_chance(random, 25)) {
            first = for_rsync ? "a" : "";
            second = "**";
        } else if (first[0] == '*' && second[0] == '*') {
            second = "";
        }
        glob = sandbox_printf("%s%s%s%s", glob, i > 0 ? "/" : "", first, second);
    }
    // To rsync, a backslash is an escape only beside a wildcard.
    if (for_rsync && strpbrk(glob, "*?[") == NULL)
        glob = sandbox_printf("%s*", glob);
    const char *end = for_rsync && random_chance(random, 50) ? "/***" : "/";
    return sandbox_printf("%s%s", glob, random_chance(random, 25) ? end : "");
}

// The command prints, a line each, either the paths that the glob in ./glob covers or the others.
static void check_against(const char *command, bool is_rsync, uint64_t seeds)
{
    struct string_list paths = { 0 };
    run_ok("mkdir root && git init -q --bare git");
    make_tree("", 3, &paths);
    run_ok("find root -mindepth 1 -printf '%%P\\n' > paths");
    for (uint64_t seed = 0; seed < seeds; seed++) {
        const char *glob = random_glob(&(struct random){ seed }, is_rsync);
        const char *listed =
            sandbox_printf("\n%s\n", run_ok("echo '%s' > glob && %s", glob, command));
        for (size_t i = 0; i < paths.count; i++) {
            const char *path = paths.items[i];
            char *line = memory_printf("\n%.*s\n",
                                       (int)strlen(path) - (path[strlen(path) - 1] == '/'), path);
            if (covers(glob, path) != ((strstr(listed, line) != NULL) != is_rsync))
                cr_assert_fail("seed %" PRIu64 ": %s on %s", seed, glob, path);
            free(line);
        }
    }
    string_list_fini(&paths);
}

Test(path_glob, random_globs_mean_what_they_do_in_gitignore)
{
    check_against("cp glob git/info/exclude && cd root && { git --git-dir ../git --work-tree . "
                  "check-ignore --stdin < ../paths || test $? = 1; }",
                  false, 150);
}

Test(path_glob, random_globs_mean_what_they_do_in_rsync)
{
    check_against("rsync -r --list-only --exclude-from glob root/ | awk '{ print $NF }'", true, 50);
}
