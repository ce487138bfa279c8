#include "exchange/routing/names/ipns_record.h"

#include "blockstore/ipld/cbor_item.h"
#include "blockstore/ipld/hash.h"
#include "exchange/routing/common/routing.pb.h"
#include "runtime/base/protobuf.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char key_prefix[] = "/ipns/";

struct signed_fields {
    struct view value, validity;
    uint64_t validity_type, sequence, ttl;
};

static bool take_head(struct view *input, struct cbor_item_head *item)
{
    return cbor_take_item(input, item) == NULL &&
           (item->kind == ITEM_TAG || item->number <= input->length);
}

static uint64_t children_of(const struct cbor_item_head *item)
{
    return item->kind == ITEM_TAG ? 1 : item->number * (item->kind == ITEM_MAP ? 2 : 1);
}

// Passes over whatever is nested in it.
static bool take_item(struct view *input, struct cbor_item_head *item)
{
    if (!take_head(input, item))
        return false;
    struct cbor_item_head nested;
    for (uint64_t left = children_of(item); left > 0; left = left - 1 + children_of(&nested)) {
        if (!take_head(input, &nested))
            return false;
    }
    return true;
}

static bool decode_signed_fields(struct view data, struct signed_fields *fields)
{
    struct cbor_item_head map;
    if (!take_head(&data, &map) || map.kind != ITEM_MAP)
        return false;
    for (uint64_t i = 0; i < map.number; i++) {
        struct cbor_item_head key, value;
        if (!take_item(&data, &key) || !take_item(&data, &value))
            return false;
        if (view_equal(key.bytes, view_of_string("Value")))
            fields->value = value.bytes;
        else if (view_equal(key.bytes, view_of_string("Validity")))
            fields->validity = value.bytes;
        else if (view_equal(key.bytes, view_of_string("ValidityType")))
            fields->validity_type = value.value;
        else if (view_equal(key.bytes, view_of_string("Sequence")))
            fields->sequence = value.value;
        else if (view_equal(key.bytes, view_of_string("TTL")))
            fields->ttl = value.value;
    }
    return data.length == 0 && fields->value.length > 0;
}

// Digits past the ninth are dropped.
static const char *take_fraction(const char *text, long *nanoseconds)
{
    *nanoseconds = 0;
    if (text[0] != '.' || !isdigit((uint8_t)text[1]))
        return text;
    text++;
    for (long worth = 100000000; isdigit((uint8_t)*text); worth /= 10)
        *nanoseconds += worth * (*text++ - '0');
    return text;
}

static bool parse_rfc3339(struct view view, struct timespec *moment)
{
    char text[48];
    if (view.length == 0 || view.length >= sizeof text)
        return false;
    snprintf(text, sizeof text, "%.*s", VIEW_PRINTF(view));
    struct tm parts = { 0 };
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest != NULL)
        rest = strptime(take_fraction(rest, &moment->tv_nsec), "%z", &parts);
    if (rest != text + view.length)
        return false;
    const long offset_s = parts.tm_gmtoff;
    moment->tv_sec = timegm(&parts) - offset_s;
    return true;
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

struct timespec ipns_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now;
}

static bool check_signature(const struct peer_id *name, struct view public_key, struct view data,
                            struct view signature, struct error *error)
{
    if (public_key.length == 0 && name->bytes[0] == HASH_IDENTITY)
        public_key = view_of(name->bytes + 2, name->length - 2U);
    if (public_key.length == 0)
        return FAIL(error, STATUS_INVALID, "the record has no public key");
    const struct peer_id signer = peer_id_of_key(public_key);
    if (!peer_id_equal(&signer, name))
        return FAIL(error, STATUS_INVALID, "the record's key belongs to another name");
    struct buffer message = { 0 };
    buffer_append(&message, view_of_string("ipns-signature:"));
    buffer_append(&message, data);
    const bool verified = public_key_verify(public_key, buffer_view(&message), signature, error);
    buffer_fini(&message);
    return verified;
}

bool ipns_record_verify(struct view bytes, const struct peer_id *name, struct timespec now,
                        struct ipns_record *record, struct error *error)
{
    struct signed_fields fields = { 0 }, copy = { 0 };
    struct view signature_v1 = { 0 }, signature = { 0 }, public_key = { 0 }, data = { 0 };
    IpnsEntry entry = {
        .value = protobuf_into(&copy.value),
        .signature_v1 = protobuf_into(&signature_v1),
        .validity = protobuf_into(&copy.validity),
        .public_key = protobuf_into(&public_key),
        .signature_v2 = protobuf_into(&signature),
        .data = protobuf_into(&data),
    };
    if (bytes.length > IPNS_MAX_RECORD_BYTES || !protobuf_decode(bytes, IpnsEntry_fields, &entry))
        return FAIL(error, STATUS_INVALID, "the record is malformed");
    if (signature.length == 0 || data.length == 0)
        return FAIL(error, STATUS_INVALID, "the record has no version 2 signature");
    if (!check_signature(name, public_key, data, signature, error))
        return false;
    if (!decode_signed_fields(data, &fields) || fields.validity_type != 0 ||
        !parse_rfc3339(fields.validity, &record->expiry))
        return FAIL(error, STATUS_INVALID, "the record's signed data is malformed");
    if ((copy.value.length > 0 || signature_v1.length > 0) &&
        !(view_equal(copy.value, fields.value) && view_equal(copy.validity, fields.validity) &&
          entry.validity_type == 0 && entry.sequence == fields.sequence && entry.ttl == fields.ttl))
        return FAIL(error, STATUS_INVALID, "the record differs from its signed data");
    if (!is_later(record->expiry, now))
        return FAIL(error, STATUS_INVALID, "the record expired at %.*s",
                    VIEW_PRINTF(fields.validity));
    record->value = fields.value;
    record->sequence = fields.sequence;
    return true;
}

bool ipns_record_is_newer(const struct ipns_record *a, const struct ipns_record *b)
{
    return a->sequence != b->sequence ? a->sequence > b->sequence : is_later(a->expiry, b->expiry);
}

void ipns_key_append(const struct peer_id *name, struct buffer *out)
{
    buffer_append(out, view_of_string(key_prefix));
    buffer_append(out, peer_id_bytes(name));
}

bool ipns_key_parse(struct view key, struct peer_id *name)
{
    struct view prefix;
    struct error ignored;
    return view_take(&key, strlen(key_prefix), &prefix) &&
           view_equal(prefix, view_of_string(key_prefix)) && peer_id_decode(key, name, &ignored);
}
