// One request to the API, answered by a chain of stages on a call.
//
// Output is held back until there is much of it or half a second has passed, so that most failures
// are a status. A later failure cuts the connection: most clients ignore Kubo's trailer.
#pragma once

#include "daemon/api/arguments.h"
#include "daemon/api/values.h"
#include "daemon/gateway/path_walk.h"
#include "daemon/http/multipart.h"
#include "daemon/http/server.h"
#include "daemon/operations/operations.h"

struct rpc;

// Does some work. After WALK_DONE the present stage is run again, or the one that it has set.
// WALK_ITEM is for a stage that has set `piece`.
typedef enum walk_step rpc_stage(struct rpc *rpc, struct error *error);

struct rpc_endpoint {
    const char *name;
    rpc_stage *start;
    size_t min_arguments, max_arguments;
    struct option_rules options;
    bool takes_body;          // if not, a multipart body holds more arguments, one a line
    bool starts_resolved;     // `start` follows rpc_resolve of the first argument
    bool takes_inner_paths;   // that end inside a dag-cbor or dag-json block
    const char *content_type; // of one that answers with bytes; NULL for lines of JSON
    size_t state_bytes;       // zeroed for it at rpc->state
    void (*fini)(struct rpc *rpc);
    // Fills the response. NULL for Kubo's form.
    void (*report)(struct rpc *rpc, const struct error *error);
};

// What the requests share.
struct rpc_service {
    struct core *core;
    struct list requests;
    struct list large_uploads, waiting_uploads; // the second in the order that they came
    struct ttl_cache steps;                     // of paths
};

struct rpc {
    struct link link;
    struct rpc_service *service;
    struct core *core;
    struct server_request *http;
    struct task *task; // the stages'
    const struct rpc_endpoint *endpoint;
    struct rpc_arguments arguments;
    size_t taken_arguments;
    void *state;
    uint64_t changed_request; // of the pinning service, which no other may change meanwhile
    rpc_stage *stage;         // NULL once all output has been made
    rpc_stage *next, *after_resolving; // where the shared stages lead

    struct call call;
    void (*on_item)(struct rpc *rpc, const json_t *item); // of an operation; each may be NULL
    void (*on_progress)(struct rpc *rpc, const json_t *progress);
    bool survives_failure; // of an operation, whose result is then as error_to_json gives it
    json_t *result;        // of the last operation

    struct ref ref;     // of the last rpc_resolve, without a name once it has been resolved
    struct cid cid;     // where it leads
    struct buffer rest; // of its path, inside that block
    struct path_walk walk;
    struct block *block; // of rpc_fetch_block
    struct multipart parts;
    uint64_t uploaded_bytes, uploaded_bytes_at_tick;
    bool awaits_client, is_upload_slow;
    struct link upload_link;
    size_t unstored_blocks, unstored_bytes; // in the writer's open batch
    struct upload_hold *hold;               // whose claim the call is using, or NULL

    enum http_status status; // of success, or of a failure if it is 400 or over
    struct buffer out;
    struct view piece;
    struct byte_stream *stream; // of rpc_send
    uint64_t content_bytes;     // RESPONSE_SIZE_UNKNOWN unless a stage says

    struct byte_stream body;
    struct buffer sending;
    struct error *failure;
    struct timer tick, deadline;
    unsigned silent_ticks;
    bool is_due; // output has waited long enough
};

// For the listener: the first call, and then the later ones. True once the response is ready.
// `argument` is from the URL's path, and may be empty.
bool rpc_start(struct rpc_service *service, struct server_request *http,
               const struct rpc_endpoint *endpoint, struct view argument);
bool rpc_continue(struct server_request *http);
void rpc_release(struct server_request *http);

// The rest is for stages, which return what these give.

static inline enum walk_step rpc_go_to(struct rpc *rpc, rpc_stage *stage)
{
    rpc->stage = stage;
    return WALK_DONE;
}

#define RPC_FAIL(...) (error_set(__VA_ARGS__), (enum walk_step)WALK_FAILED)

// A stage that makes no more output.
rpc_stage rpc_end;
// NULL after the last.
const char *rpc_take_argument(struct rpc *rpc);
// Runs an operation, which takes the arguments, and then goes to `next`.
enum walk_step rpc_run(struct rpc *rpc, const struct operation *operation, json_t *arguments,
                       rpc_stage *next);
// These take the JSON, and add it as a line, or as the last line.
void rpc_add_line(struct rpc *rpc, json_t *json);
enum walk_step rpc_finish(struct rpc *rpc, json_t *json);
// Takes the stream, which is all the output.
enum walk_step rpc_send(struct rpc *rpc, struct byte_stream *stream);

// Sets `cid`, `rest` and `ref` from a CID, path or name, and then goes to `next`. Unless the
// endpoint `takes_inner_paths`, it is an error if there is a rest.
enum walk_step rpc_resolve(struct rpc *rpc, const char *text, rpc_stage *next, struct error *error);
// Sets `block` to that of `cid`, and then goes to `next`.
enum walk_step rpc_fetch_block(struct rpc *rpc, rpc_stage *next);
// As store_next_pin.
enum store_result rpc_next_pin(struct rpc *rpc, const struct cid *root_or_null,
                               struct store_cursor *cursor, struct pin *pin);
// Where blocks come from, once rpc_resolve has succeeded.
struct block_source *rpc_source(const struct rpc *rpc);
