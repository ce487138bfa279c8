// Spreads numbered items of work over the machine's cores, for a command, which has no loop and no
// pool. Its threads start on first use. All zeroes is idle; one thread uses it.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum { PARALLEL_FOR_MAX_THREADS = 15 }; // beside the caller's; by then memory is the limit

size_t usable_cores(void);

struct parallel_for {
    pthread_mutex_t lock;
    pthread_cond_t has_items, is_done;
    pthread_t ids[PARALLEL_FOR_MAX_THREADS];
    size_t thread_count;
    bool has_started, is_stopping;

    void (*work)(void *context, size_t item);
    void *context;
    size_t item_count, started, finished;
};

// Starts work(context, i) for each i below `count`, in the background if `bytes`, the size of them
// all, repays waking a thread. The items before must have been finished.
void parallel_for_start(struct parallel_for *threads, void (*work)(void *context, size_t item),
                        void *context, size_t count, size_t bytes);
// Joins in, and returns when every item is done.
void parallel_for_finish(struct parallel_for *threads);
void parallel_for_fini(struct parallel_for *threads);
