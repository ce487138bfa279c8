// A TCP connection to a host that the user named, such as a proxy: at the first of its addresses
// that answers.
#pragma once

#include "exchange/p2p/mux/byte_pipe.h"
#include "runtime/async/runtime.h"

// `name` is an IP, or goes to the system's resolver. `role` is static, and starts the reason of a
// failure to connect.
struct byte_pipe *tcp_by_name_new(struct runtime *runtime, const char *name, uint16_t port,
                                  const char *role);
