// A fetch as the node makes one: the first block, then the rest in order within a window, storing
// each as it comes and going on past failures.
#pragma once

#include "tests/simulation/world.h"

enum { SIM_TIMEOUT_MS = 30000 };

struct sim_download {
    struct sim_node *node;
    struct fetch *fetch; // NULL once it has ended
    struct swarm *swarm; // or NULL
    size_t first, next, end;
    size_t arrived, failed;
    uint64_t wanted_bytes, arrived_bytes;
    uint64_t started_ms, first_failure_ms, elapsed_ms; // the last two count from the first
    struct error first_error;
};

// Of `count` blocks from number `first` on.
void sim_download_start(struct sim_download *download, struct sim_node *node, size_t first,
                        size_t count);
// Of every block, in a private swarm. The sources are added next.
void sim_download_join(struct sim_download *download, struct sim_node *node);
void sim_download_add_source(struct sim_download *download, struct sim_node *source);
void sim_download_stop(struct sim_download *download);
// Runs the world until it has ended. Fails the test if it never does.
void sim_download_await(struct sim_download *download);
// Starts one of every block, from every other node.
void sim_download_all(struct sim_download *download, struct sim_node *node);
