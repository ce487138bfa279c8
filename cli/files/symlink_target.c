#include "cli/files/symlink_target.h"

#include <string.h>

bool symlink_leaves_tree(const char *target, size_t depth)
{
    if (target[0] == '/')
        return true;
    for (size_t length = 0; *target != '\0' && depth > 0;
         target += length + (target[length] == '/')) {
        length = strcspn(target, "/");
        if (length == 2 && strncmp(target, "..", 2) == 0)
            depth--;
        else if (length > 1 || (length == 1 && target[0] != '.'))
            depth++;
    }
    return depth == 0;
}
