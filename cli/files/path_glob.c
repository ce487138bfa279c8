#include "cli/files/path_glob.h"

#include "runtime/base/memory.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static bool matches(const char *glob, const char *path)
{
    if (strchr(glob, '/') == NULL)
        return fnmatch(glob, basename(path), 0) == 0;
    glob += strncmp(glob, "./", 2) == 0;
    return fnmatch(glob + (glob[0] == '/'), path, FNM_PATHNAME) == 0;
}

static bool matches_directory(const char *glob, const char *path)
{
    char *trimmed = memory_copy_string(glob);
    char *last_slash = strrchr(trimmed, '/');
    if (last_slash != NULL && last_slash[1] == '\0')
        *last_slash = '\0';
    const bool matched = matches(trimmed, path);
    free(trimmed);
    return matched;
}

bool path_globs_match(const struct string_list *globs, const char *path, bool is_directory)
{
    for (size_t i = 0; i < globs->count; i++) {
        if ((is_directory ? matches_directory : matches)(globs->items[i], path))
            return true;
    }
    return false;
}
