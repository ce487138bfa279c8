// The web's TLS as a layer, for a client.
#pragma once

#include "exchange/p2p/transport/websocket/layered_pipe.h"

// Takes the pipe, also if it returns NULL. The server must prove `name`, a DNS name or an IP.
struct byte_pipe *tls_pipe_new(struct byte_pipe *inner, const char *name, struct error *error);
