// The message for a block that could not be had: the block, then what each source said.
#include "exchange/scheduler/state.h"
#include "runtime/base/text.h"

#include <string.h>

// Kept free for the count of sources left out, and for what the layers above put in front.
enum { SPARE_BYTES = 200 };

static void describe_request(struct buffer *text, const struct supplier *supplier,
                             const struct request *request)
{
    switch (request == NULL ? ANSWER_UNASKED : request->answer) {
    case ANSWER_UNASKED:
        buffer_printf(text, "did not answer earlier requests");
        break;
    case ANSWER_NONE:
        buffer_printf(text,
                      supplier_is_trickling(supplier) ? "is sending too slowly" : "did not answer");
        break;
    case ANSWER_HAVE:
        buffer_printf(text, "has it, but did not send it");
        break;
    case ANSWER_MISSING:
        buffer_printf(text, "does not have it");
        if (supplier->miss_reason[0] != '\0')
            buffer_printf(text, " (%s)", supplier->miss_reason);
        break;
    case ANSWER_FAILED:
        buffer_printf(text, "%s", supplier->fault);
        break;
    }
}

static void describe_member(struct buffer *text, const struct member *member,
                            const struct need *need)
{
    const struct supplier *supplier = member->supplier;
    const struct request *request = request_find(need, supplier);
    buffer_printf(text, "%s: ", supplier->source->name);
    // One that has only just come back is better described by what went wrong before.
    const bool is_back =
        member->was_refused && supplier->answered_us < supplier->resume_us &&
        scheduler_now_us(supplier->scheduler) < supplier->resume_us + US_PER_SECOND;
    if (supplier->state == SUPPLIER_UP && !is_back)
        describe_request(text, supplier, request);
    else
        buffer_printf(text, "%s",
                      supplier->fault[0] != '\0' ? supplier->fault : "still connecting");
}

// Those that misbehaved come first, so that they are named however many sources there are.
static void describe_members(struct buffer *text, const struct want *want, size_t room)
{
    size_t described = 0;
    size_t left_out = 0;
    for (int pass = 0; pass < 2; pass++) {
        TABLE_EACH (struct member, member, &want->fetch->members, in_fetch) {
            if ((member->supplier->state == SUPPLIER_BANNED) != (pass == 0))
                continue;
            const size_t length = text->length;
            if (left_out == 0) {
                buffer_printf(text, "%s", described == 0 ? ": " : "; ");
                describe_member(text, member, want->need);
            }
            if (left_out > 0 || (described > 0 && text->length > room)) {
                text->length = length;
                left_out++;
            } else {
                described++;
            }
        }
    }
    if (left_out > 0)
        buffer_printf(text, "; and %zu more", left_out);
}

void want_describe_failure(const struct want *want, struct error *error)
{
    const struct fetch *fetch = want->fetch;
    const char *report = fetch->discovery_report != NULL ? fetch->discovery_report : "";
    const size_t report_length = strnlen(report, ERROR_MESSAGE_BYTES / 2);
    struct buffer text = { 0 };
    buffer_printf(&text, "block %s ", cid_format(&want->need->cid).text);
    if (want->is_expired)
        buffer_printf(&text, "was not found within %s",
                      text_of_duration(fetch->timeout_us / US_PER_MS).text);
    else if (table_count(&fetch->members) == 0)
        buffer_printf(&text, "is not stored here, and there is no source to ask");
    else
        buffer_printf(&text, "cannot be fetched, as no source is usable");
    describe_members(&text, want, ERROR_MESSAGE_BYTES - SPARE_BYTES - report_length);
    if (report_length > 0)
        buffer_printf(&text, "; %s", report);
    else if (table_count(&fetch->members) == 0)
        buffer_printf(&text, "; name one with --peer or --gateway");
    error_set(error, STATUS_NOT_FOUND, "%s", buffer_string(&text));
    buffer_fini(&text);
}
