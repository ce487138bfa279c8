#include "cli/files/mount/libfuse.h"

#include <dlfcn.h>
#include <stddef.h>

#define LIBFUSE_FIND(name) &&(libfuse.name = dlsym(library, "fuse_" #name)) != NULL

struct libfuse libfuse;

bool libfuse_load(struct error *error)
{
    void *library =
        dlopen(FUSE_MINOR_VERSION < 17 ? "libfuse3.so.3" : "libfuse3.so.4", RTLD_LAZY | RTLD_LOCAL);
    return (library != NULL LIBFUSE_FUNCTIONS(LIBFUSE_FIND) LIBFUSE_FIND(session_new)) ||
           FAIL(error, STATUS_FAILED, "mount needs the package fuse3: %s", dlerror());
}
