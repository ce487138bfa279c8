// A fetch together with its sources: those named, the peers that came to a daemon, and providers
// discovered when no known source has a block.
#pragma once

#include "exchange/exchange.h"
#include "exchange/scheduler.h"

struct retrieval;

// The scope is completed, and borrowed until close. `events->needs_sources` is not used.
// Whoever provides `root` is taken to have the other blocks too.
struct retrieval *retrieval_open(struct exchange *exchange, const struct fetch_scope *scope,
                                 const struct cid *root, const struct fetch_events *events,
                                 void *context);
void retrieval_close(struct retrieval *retrieval);
// fetch_cancel, which also gives up looking for the block.
void retrieval_cancel(struct retrieval *retrieval, const struct cid *cid);
struct fetch *retrieval_fetch(const struct retrieval *retrieval);
// Whether it is a peer that the scope names. That another fetch names it counts for nothing.
bool retrieval_names(const struct retrieval *retrieval, const struct source *source);
