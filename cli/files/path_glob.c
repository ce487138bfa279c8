#include "cli/files/path_glob.h"

#include "cli/files/local_path.h"
#include "cli/files/wildcard.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

// One way to understand a glob.
struct glob_reading {
    char *pattern;
    struct wildcard wildcard;
    bool is_for_names; // else for the whole path
    bool is_for_directories;
};

static void add_reading(struct path_glob *glob, const char *text, bool is_anchored, bool is_literal)
{
    struct buffer names = { 0 };
    const size_t length = strlen(text);
    const bool has_contents = !is_literal && length > 4 && strcmp(text + length - 4, "/***") == 0;
    if (local_path_append_names(&names, text) && names.length > (has_contents ? 4 : 0)) {
        names.length -= has_contents ? 4 : 0;
        const char *pattern = buffer_string(&names) + 1;
        is_anchored |= text[0] == '/' || strncmp(text, "./", 2) == 0;
        is_anchored |= strchr(pattern, '/') != NULL;
        const bool crosses = !is_anchored && !is_literal && strstr(pattern, "**") != NULL;
        glob->readings = memory_grow(glob->readings, glob->reading_count, sizeof *glob->readings);
        struct glob_reading *reading = &glob->readings[glob->reading_count++];
        reading->pattern = memory_printf("%s%s", crosses ? "**/" : "", pattern);
        reading->is_for_names = !is_anchored && !crosses;
        reading->is_for_directories = has_contents || text[length - 1] == '/';
        wildcard_init(&reading->wildcard, view_of_string(reading->pattern), is_literal);
        if (reading->wildcard.is_malformed)
            glob->unsupported = "it has an unfinished [class] or \\ escape";
    }
    buffer_fini(&names);
}

static void add_readings(struct path_glob *glob, const char *text, bool is_anchored)
{
    // As in gitignore, white space at the end does not count unless it is escaped.
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t\r\n", text[length - 1]) != NULL &&
           (length == 1 || text[length - 2] != '\\'))
        length--;
    char *trimmed = view_copy_string(view_of(text, length));
    add_reading(glob, trimmed, is_anchored, false);
    if (text[length] != '\0' || strpbrk(text, "*?[\\") != NULL)
        add_reading(glob, text, is_anchored, true);
    free(trimmed);
}

// If the text up to `rest` is a local path to the root or into it, reads the rest from there.
static bool add_local_readings(struct path_glob *glob, const char *rest, const char *root)
{
    const size_t count = glob->reading_count;
    char *start = view_copy_string(view_of(glob->text, (size_t)(rest - glob->text)));
    // A shell leaves the ~ of --exclude=~/x as it is.
    char *expanded = local_path_expand(start);
    char *resolved = local_path_resolve(expanded);
    free(expanded);
    if (strncmp(resolved, root, strlen(root)) == 0) {
        char *below = memory_printf("%s%s", resolved + strlen(root), rest);
        if (strcmp(below, glob->text) != 0)
            add_readings(glob, below, true);
        free(below);
    }
    free(resolved);
    free(start);
    return glob->reading_count > count;
}

// As in rsync, the text may start with the root's own name, wherever the root is.
static void add_named_readings(struct path_glob *glob, const char *root)
{
    struct buffer names = { 0 };
    local_path_append_names(&names, root);
    const char *last = strrchr(buffer_string(&names), '/');
    const char *text = glob->text + (glob->text[0] == '/');
    const size_t length = strcspn(text, "/");
    if (last != NULL && text[length] == '/' &&
        view_equal(view_of(text, length), view_of_string(last + 1)))
        add_readings(glob, text + length + 1, true);
    buffer_fini(&names);
}

// Outside escapes and [classes].
static const char *find_unescaped(const char *text, const char *part)
{
    for (; *text != '\0'; text += 1 + (text[0] == '\\' && text[1] != '\0')) {
        if (strncmp(text, part, strlen(part)) == 0)
            return text;
        if (text[0] == '[' && strchr(text, ']') != NULL)
            text = strchr(text, ']');
    }
    return NULL;
}

// A space alone is too common in names to mean a list.
static bool is_list(const char *text)
{
    const char *line_end = strchr(text, '\n');
    return find_unescaped(text, "|") || find_unescaped(text, ",") || find_unescaped(text, ";") ||
           (text[0] == '*' && find_unescaped(text, " *.")) ||
           (line_end != NULL && line_end[strspn(line_end, " \t\r\n")] != '\0');
}

static bool is_extended(const char *text)
{
    // "*(1).jpg" is a plain glob for copies.
    return find_unescaped(text, "@(") || find_unescaped(text, "!(") || find_unescaped(text, "+(") ||
           find_unescaped(text, "?(");
}

static const char *unsupported_syntax(const char *text)
{
    const char *brace = find_unescaped(text, "{");
    if (brace != NULL && find_unescaped(brace, "}") != NULL)
        return "braces are not supported; repeat the option for each alternative";
    if (text[0] == '!')
        return "negation with ! is not supported";
    if (is_list(text))
        return "lists are not supported; repeat the option for each alternative";
    if (is_extended(text))
        return "extended globs are not supported";
    if (text[0] == '^' || find_unescaped(text, ".*\\.") ||
        text_ends_with(view_of_string(text), "$"))
        return "regular expressions are not supported";
    if ((text[0] == '"' || text[0] == '\'') && strrchr(text + 1, text[0]) != NULL)
        return "its quotes are part of it; a variable or a second pair has kept them from the "
               "shell";
    if (strncmp(text, ":(", 2) == 0 || strncmp(text, ":!", 2) == 0)
        return "git's pathspecs are not supported; give the glob alone";
    if (strncmp(text, "- ", 2) == 0 || strncmp(text, "+ ", 2) == 0)
        return "filter rules are not supported; give the glob alone";
    return text[0] == ' ' || text[0] == '\t' ? "it starts with white space" : NULL;
}

void path_globs_init(struct path_globs *globs, const struct string_list *texts, const char *root)
{
    *globs = (struct path_globs){ 0 };
    if (texts->count == 0)
        return;
    globs->items = memory_zeroed(texts->count, sizeof *globs->items);
    char *resolved = local_path_resolve(root);
    for (; globs->count < texts->count; globs->count++) {
        struct path_glob *glob = &globs->items[globs->count];
        glob->text = texts->items[globs->count];
        glob->unsupported = unsupported_syntax(glob->text);
        add_readings(glob, glob->text, false);
        for (const char *slash = strchr(glob->text, '/');
             slash != NULL && !add_local_readings(glob, slash + 1, resolved);)
            slash = strchr(slash + 1, '/');
        add_named_readings(glob, root);
    }
    free(resolved);
}

void path_globs_fini(struct path_globs *globs)
{
    for (size_t i = 0; i < globs->count; i++) {
        struct path_glob *glob = &globs->items[i];
        for (size_t j = 0; j < glob->reading_count; j++) {
            wildcard_fini(&glob->readings[j].wildcard);
            free(glob->readings[j].pattern);
        }
        free(glob->readings);
    }
    free(globs->items);
}

static bool glob_matches(struct path_glob *glob, const char *path, bool is_directory)
{
    for (size_t i = 0; i < glob->reading_count; i++) {
        struct glob_reading *reading = &glob->readings[i];
        if ((is_directory || !reading->is_for_directories) &&
            wildcard_matches(&reading->wildcard, reading->is_for_names ? basename(path) : path))
            return true;
    }
    return false;
}

bool path_globs_match(struct path_globs *globs, const char *path, bool is_directory)
{
    bool matched = false;
    for (size_t i = 0; i < globs->count; i++) {
        struct path_glob *glob = &globs->items[i];
        if (!(matched && glob->has_matched) && glob_matches(glob, path, is_directory))
            matched = glob->has_matched = true;
    }
    return matched;
}

static bool glob_leads_through(struct path_glob *glob, const char *directory)
{
    for (size_t i = 0; i < glob->reading_count; i++) {
        struct glob_reading *reading = &glob->readings[i];
        if (reading->is_for_names || wildcard_leads_through(&reading->wildcard, directory))
            return true;
    }
    return false;
}

bool path_glob_may_cover(struct path_glob *glob, const char *directory)
{
    return glob_matches(glob, directory, true) || glob_leads_through(glob, directory);
}

bool path_globs_lead_through(struct path_globs *globs, const char *directory)
{
    for (size_t i = 0; i < globs->count; i++)
        if (glob_leads_through(&globs->items[i], directory))
            return true;
    return false;
}

bool path_globs_check(const struct path_globs *globs, const char *option, struct error *error)
{
    for (size_t i = 0; i < globs->count; i++) {
        const struct path_glob *glob = &globs->items[i];
        if (glob->unsupported != NULL && !glob->has_matched)
            return FAIL(error, STATUS_USAGE, "%s '%s' names nothing, and %s", option, glob->text,
                        glob->unsupported);
    }
    return true;
}
