#include "exchange/p2p/transport/websocket/libwslay.h"

#include <dlfcn.h>

#define LIBWSLAY_FIND(name) &&(libwslay.name = dlsym(library, "wslay_frame_" #name)) != NULL

struct libwslay libwslay;

bool libwslay_load(struct error *error)
{
    if (libwslay.recv != NULL)
        return true;
    void *library = dlopen("libwslay.so.1", RTLD_LAZY | RTLD_LOCAL);
    return (library != NULL LIBWSLAY_FUNCTIONS(LIBWSLAY_FIND)) ||
           FAIL(error, STATUS_FAILED, "WebSocket needs libwslay: %s", dlerror());
}
