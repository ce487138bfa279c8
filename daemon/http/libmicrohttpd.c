#include "daemon/http/libmicrohttpd.h"

#include <dlfcn.h>

#define MHD_FIND(name) &&(mhd.name = dlsym(library, "MHD_" #name)) != NULL

struct mhd mhd;

bool mhd_load(struct error *error)
{
    void *library = dlopen("libmicrohttpd.so.12", RTLD_LAZY | RTLD_LOCAL);
    return (library != NULL MHD_FUNCTIONS(MHD_FIND)) ||
           FAIL(error, STATUS_FAILED, "--http and --api need libmicrohttpd: %s", dlerror());
}
