// Reads settings from the environment and from the repository's file.
#include "daemon/config/config.h"

#include "runtime/base/file.h"
#include "runtime/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VARIABLE_PREFIX "BLOCKFETCH_"

enum { MAX_FILE_BYTES = 1 << 20, MAX_NAME_BYTES = 64, MAX_TYPO_EDITS = 2 };

struct setting_name {
    char text[MAX_NAME_BYTES];
};

// CACHE_SIZE and --cache-size both mean cache-size.
static struct setting_name normal_name(const char *typed)
{
    struct setting_name name = { 0 };
    typed += strspn(typed, "-");
    for (size_t i = 0; i < sizeof name.text - 1 && typed[i] != '\0' && typed[i] != '='; i++)
        name.text[i] = (char)(typed[i] == '_' ? '-' : tolower((unsigned char)typed[i]));
    return name;
}

static struct nearest nearest_setting(const char *name)
{
    struct nearest nearest = { .typed = name };
    for (const struct setting *setting = settings; setting->name != NULL; setting++)
        nearest_consider(&nearest, setting->name);
    return nearest;
}

// A list may have several items in one value, between commas or spaces, and each in quotes.
static bool set_all(struct config *config, const struct setting *setting, struct view value,
                    enum origin origin, struct error *error)
{
    char *text = view_copy_string(value);
    bool valid = true;
    if (setting->kind == SETTING_LIST) {
        char *rest = text;
        for (char *item; valid && (item = strtok_r(rest, ", \t\r\n\"", &rest)) != NULL;)
            valid = config_set(config, setting, item, origin, error);
    } else {
        valid = config_set(config, setting, text, origin, error);
    }
    free(text);
    return valid;
}

static bool read_variable(struct config *config, const char *variable, struct error *error)
{
    const char *value = strchr(variable, '=');
    if (strncmp(variable, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0 || value == NULL ||
        value[1] == '\0')
        return true;
    const int name_length = (int)(value - variable);
    const struct setting_name name = normal_name(variable + strlen(VARIABLE_PREFIX));
    const struct nearest nearest = nearest_setting(name.text);
    if (nearest.distance > MAX_TYPO_EDITS)
        return true; // some script's own variable
    if (nearest.distance > 0)
        return FAIL(error, STATUS_USAGE, "%.*s is not a setting; the nearest is %s", name_length,
                    variable, nearest.name);
    return set_all(config, setting_find(name.text), view_of_string(value + 1), ORIGIN_ENVIRONMENT,
                   error) ||
           FAIL_WITHIN(error, "%.*s", name_length, variable);
}

static struct view unquote(struct view text)
{
    const bool quoted = text.length >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                        text.data[text.length - 1] == text.data[0];
    return quoted ? view_of(text.data + 1, text.length - 2) : text;
}

// `set_on` has, for each setting, the line that set it, or 0.
static bool take_pair(struct config *config, const char *typed, struct view value, int line,
                      int *set_on, struct error *error)
{
    const struct setting_name name = normal_name(typed);
    const struct setting *setting = setting_find(name.text);
    if (setting == NULL)
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a setting; the nearest is %s", typed,
                    nearest_setting(name.text).name);
    if (setting->offset == offsetof(struct config, repo))
        return FAIL(error, STATUS_USAGE, "repo cannot be set in a repository's own file");

    int *first_line = &set_on[setting - settings];
    if (*first_line != 0 && setting->kind != SETTING_LIST)
        return FAIL(error, STATUS_USAGE, "%s is already set on line %d", setting->name,
                    *first_line);
    *first_line = line;
    return set_all(config, setting, unquote(text_trim(value)), ORIGIN_FILE, error) ||
           FAIL_WITHIN(error, "%s", setting->name);
}

// Ignores a [section]. A comment starts with # or ; at the start of the line or after a space.
static bool parse_line(struct config *config, char *text, int line, int *set_on,
                       struct error *error)
{
    char *end = text;
    while (*end != '\0' &&
           !(strchr("#;", *end) && (end == text || isspace((unsigned char)end[-1]))))
        end++;
    *end = '\0';
    text += strspn(text, " \t\r\v\f");
    if (text[0] == '\0' || (text[0] == '[' && strchr(text, ']') != NULL))
        return true;
    const size_t length = strcspn(text, "=:");
    if (text[0] == '[' || text[length] == '\0')
        return FAIL(error, STATUS_USAGE, "expected NAME = VALUE");
    text[text_trim(view_of(text, length)).length] = '\0';
    return take_pair(config, text, view_of_string(text + length + 1), line, set_on, error);
}

static bool parse_file(struct config *config, const char *path, struct view text,
                       struct error *error)
{
    if (memchr(text.data, '\0', text.length) != NULL)
        return FAIL(error, STATUS_USAGE, "%s has NUL bytes, as UTF-16 does: save it as UTF-8",
                    path);
    const uint8_t *carriage_return = memchr(text.data, '\r', text.length);
    if (carriage_return != NULL && memchr(text.data, '\n', text.length) == NULL)
        return FAIL(error, STATUS_USAGE, "%s ends its lines with CR alone: save it with LF or CRLF",
                    path);

    int set_on[MAX_SETTINGS] = { 0 };
    char *lines = view_copy_string(text_skip_bom(text)), *rest = lines;
    bool valid = true;
    for (int line = 1; valid && rest != NULL; line++)
        valid = parse_line(config, strsep(&rest, "\n"), line, set_on, error) ||
                FAIL_WITHIN(error, "%s:%d", path, line);
    free(lines);
    return valid;
}

static bool read_file(struct config *config, struct error *error)
{
    char *path = memory_printf("%s/blockfetch.conf", config->repo);
    struct buffer text = { 0 };
    bool valid = true;
    if (file_load(path, MAX_FILE_BYTES, &text)) {
        valid = parse_file(config, path, buffer_view(&text), error);
    } else if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) {
        // Another user's repository is only used through its daemon, which has read the file.
        struct stat repo;
        config->is_file_closed =
            errno == EACCES && stat(config->repo, &repo) == 0 && repo.st_uid != geteuid();
        if (!config->is_file_closed && errno == EACCES && access(config->repo, X_OK) != 0)
            valid = FAIL_ERRNO(error, STATUS_STORAGE, "open the repository %s", config->repo);
        else
            valid = config->is_file_closed || FAIL_ERRNO(error, STATUS_USAGE, "read %s", path);
    }
    buffer_fini(&text);
    free(path);
    return valid;
}

// Whether the directory exists, or could be made.
static bool is_usable(const char *path)
{
    char *known = memory_copy_string(path);
    bool is_whole = true;
    struct stat status = { 0 };
    for (; stat(known, &status) != 0 && errno == ENOENT; is_whole = false) {
        char *parent = memory_copy_string(dirname(known));
        free(known);
        known = parent;
    }
    const bool usable =
        status.st_mode != 0 && (is_whole || faccessat(AT_FDCWD, known, W_OK, AT_EACCESS) == 0);
    free(known);
    return usable;
}

static void choose_repository(struct config *config)
{
    const char *data_home = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");
    char *given = config->repo;
    if (given != NULL && (strncmp(given, "~/", 2) != 0 || home == NULL))
        return;
    if (given != NULL) // the shell leaves the tilde in --repo=~/x
        config->repo = memory_printf("%s%s", home, given + 1);
    else if (data_home != NULL && data_home[0] == '/')
        config->repo = memory_printf("%s/blockfetch", data_home);
    else if (home != NULL && home[0] != '\0')
        config->repo = memory_printf("%s/.local/share/blockfetch", home);
    if (given == NULL && config->repo != NULL && !is_usable(config->repo)) {
        free(config->repo);
        config->repo = NULL;
    }
    free(given);
}

bool config_load(struct config *config, struct error *error)
{
    for (char **variable = environ; *variable != NULL; variable++) {
        if (!read_variable(config, *variable, error))
            return false;
    }
    choose_repository(config);
    return config->repo == NULL || read_file(config, error);
}
