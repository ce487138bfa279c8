#include "cli/client/fetch_notes.h"

#include "runtime/base/json_fields.h"

#include <stdio.h>
#include <string.h>

void fetch_notes_tell(struct fetch_notes *notes, const struct observer *observer,
                      const json_t *reply_header)
{
    const json_t *progress = json_object_get(reply_header, "result");
    if (progress == NULL)
        progress = json_object_get(reply_header, "progress");
    if (progress == NULL)
        return;
    if (field_is_true(progress, "bypasses_proxy") && !notes->has_told_of_proxy) {
        notes->has_told_of_proxy = true;
        observer->note(NULL,
                       "all_proxy covers HTTP and WebSocket; other peers are dialled directly; "
                       "--gateway without --peer keeps to the proxy");
    }
    json_t *wait = json_object_get(progress, "waiting");
    observer->waiting(wait);
    if (wait == NULL)
        return;
    // A source that keeps saying the same is told of once.
    char text[sizeof notes->told_wait];
    snprintf(text, sizeof text, "%s asks for a pause (%s)", field_text(wait, "source"),
             field_text(wait, "reason"));
    if (strcmp(text, notes->told_wait) != 0)
        observer->note(json_pack("{sO}", "waiting", wait), "%s; waiting", text);
    memcpy(notes->told_wait, text, sizeof text);
}
