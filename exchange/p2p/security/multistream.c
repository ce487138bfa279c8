#include "exchange/p2p/security/multistream.h"

#include <string.h>

static const char header[] = "/multistream/1.0.0";
static const char refusal[] = "na";

static void put_token(struct buffer *out, const char *text)
{
    buffer_append_varint(out, strlen(text) + 1);
    buffer_append(out, view_of_string(text));
    buffer_append_byte(out, '\n');
}

static enum parse take_token(struct view *input, struct view *token)
{
    struct view rest = *input;
    uint64_t length = 0;
    const enum parse result = varint_parse(&rest, &length);
    if (result != PARSE_OK)
        return result;
    if (length == 0 || length > MULTISTREAM_MAX_TOKEN_BYTES)
        return PARSE_MALFORMED;
    if (!view_take(&rest, length, token))
        return PARSE_NEEDS_MORE;
    if (token->data[--token->length] != '\n')
        return PARSE_MALFORMED;
    *input = rest;
    return PARSE_OK;
}

// A token that is cut is gathered byte by byte, so that nothing after it is consumed.
static enum parse next_token(struct multistream *select, struct view *input, struct view *token)
{
    enum parse result = select->partial.length == 0 ? take_token(input, token) : PARSE_NEEDS_MORE;
    struct view byte;
    while (result == PARSE_NEEDS_MORE && view_take(input, 1, &byte)) {
        buffer_append(&select->partial, byte);
        struct view gathered = buffer_view(&select->partial);
        result = take_token(&gathered, token);
    }
    if (result == PARSE_OK)
        select->partial.length = 0;
    return result;
}

void multistream_propose(struct multistream *select, const char *const *proposals, bool only_one,
                         struct buffer *out)
{
    *select = (struct multistream){ .proposals = proposals, .only_one = only_one };
    put_token(out, header);
    put_token(out, proposals[0]);
}

static bool on_header(struct multistream *select, struct view token, struct buffer *out,
                      struct error *error)
{
    if (!view_equal(token, view_of_string(header)))
        return FAIL(error, STATUS_INVALID, "the peer does not speak %s", header);
    select->header_seen = true;
    if (select->proposals == NULL)
        put_token(out, header);
    return true;
}

static bool on_answer(struct multistream *select, struct view token, struct buffer *out,
                      struct error *error)
{
    const char *proposed = select->proposals[0];
    if (view_equal(token, view_of_string(proposed))) {
        select->agreed = proposed;
        return true;
    }
    if (!view_equal(token, view_of_string(refusal)))
        return FAIL(error, STATUS_INVALID, "the peer neither accepted nor refused %s", proposed);
    if (select->only_one || select->proposals[1] == NULL)
        return FAIL(error, STATUS_NOT_FOUND, "the peer does not support %s%s",
                    select->proposals[-select->refusals],
                    select->refusals > 0 ? " or its alternatives" : "");
    select->refusals++;
    put_token(out, *++select->proposals);
    return true;
}

static bool on_proposal(struct multistream *select, const char *known, struct buffer *out,
                        struct error *error)
{
    if (known == NULL && ++select->refusals >= MULTISTREAM_MAX_PROPOSALS)
        return FAIL(error, STATUS_INVALID, "the peer proposed too many unknown protocols");
    select->agreed = known;
    put_token(out, known != NULL ? known : refusal);
    return true;
}

bool multistream_receive(struct multistream *select, struct view *input, multistream_lookup *lookup,
                         void *context, struct buffer *out, struct error *error)
{
    bool ok = true;
    while (ok && select->agreed == NULL) {
        struct view token = { 0 };
        const enum parse result = next_token(select, input, &token);
        if (result == PARSE_NEEDS_MORE)
            return true;
        if (result == PARSE_MALFORMED)
            ok = FAIL(error, STATUS_INVALID, "malformed multistream message");
        else if (!select->header_seen)
            ok = on_header(select, token, out, error);
        else if (select->proposals != NULL)
            ok = on_answer(select, token, out, error);
        else
            ok = on_proposal(select, lookup(context, token), out, error);
    }
    multistream_fini(select);
    return ok;
}

void multistream_fini(struct multistream *select)
{
    buffer_fini(&select->partial);
}
