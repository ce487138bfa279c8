#include "blockstore/ipld/sha256_lanes.h"

#ifdef __x86_64__

#include "runtime/base/memory.h"

#include <dlfcn.h>
#include <intel-ipsec-mb.h>
#include <pthread.h>

// An empty lane takes as long as a full one, and less than this does not repay loading the library.
enum { MIN_FULL_LANES = 8, MIN_BYTES = 512 << 10 };

static __typeof__(alloc_mb_mgr) *allocate_manager;
static __typeof__(init_mb_mgr_auto) *init_manager;
static __typeof__(free_mb_mgr) *free_manager;
static pthread_key_t manager_key;
static bool is_loaded;

static void end_thread(void *manager)
{
    free_manager(manager);
}

// By its whole version, since its macros reach into structures that change between minor ones.
static void load(void)
{
    void *library = dlopen("libIPSec_MB.so." IMB_VERSION_STR, RTLD_LAZY | RTLD_LOCAL);
    if (library == NULL)
        return;
    allocate_manager = dlsym(library, "alloc_mb_mgr");
    init_manager = dlsym(library, "init_mb_mgr_auto");
    free_manager = dlsym(library, "free_mb_mgr");
    is_loaded = pthread_key_create(&manager_key, end_thread) == 0;
}

static IMB_MGR *manager_of_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    IMB_MGR *manager = is_loaded ? pthread_getspecific(manager_key) : NULL;
    if (is_loaded && manager == NULL) {
        manager = memory_require(allocate_manager(0));
        init_manager(manager, NULL);
        pthread_setspecific(manager_key, manager);
    }
    return manager;
}

bool sha256_lanes_pay(size_t total_bytes, size_t longest_bytes)
{
    return total_bytes >= MIN_BYTES && total_bytes / MIN_FULL_LANES >= longest_bytes &&
           __builtin_cpu_supports("avx512bw");
}

bool sha256_in_lanes(const struct view *inputs, size_t count, uint8_t (*digests)[SHA2_256_BYTES])
{
    IMB_MGR *manager = manager_of_thread();
    if (manager == NULL)
        return false;
    size_t completed = 0;
    for (size_t i = 0; i < count; i++) {
        *IMB_GET_NEXT_JOB(manager) = (IMB_JOB){ .cipher_mode = IMB_CIPHER_NULL,
                                                .cipher_direction = IMB_DIR_ENCRYPT,
                                                .chain_order = IMB_ORDER_HASH_CIPHER,
                                                .hash_alg = IMB_AUTH_SHA_256,
                                                .src = inputs[i].data,
                                                .msg_len_to_hash_in_bytes = inputs[i].length,
                                                .auth_tag_output = digests[i],
                                                .auth_tag_output_len_in_bytes = SHA2_256_BYTES };
        for (const IMB_JOB *job = IMB_SUBMIT_JOB_NOCHECK(manager); job != NULL;
             job = IMB_GET_COMPLETED_JOB(manager))
            completed += job->status == IMB_STATUS_COMPLETED;
    }
    for (const IMB_JOB *job; (job = IMB_FLUSH_JOB(manager)) != NULL;)
        completed += job->status == IMB_STATUS_COMPLETED;
    return completed == count;
}

#else

bool sha256_lanes_pay(size_t total_bytes, size_t longest_bytes)
{
    (void)total_bytes, (void)longest_bytes;
    return false;
}

bool sha256_in_lanes(const struct view *inputs, size_t count, uint8_t (*digests)[SHA2_256_BYTES])
{
    (void)inputs, (void)count, (void)digests;
    return false;
}

#endif
