// The prefix, then in base 32: the length of the fields in two bytes, the fields, and a checksum
// that fills the last group of five bytes, so that every character counts.
#include "exchange/share/ticket.h"

#include "blockstore/ipld/multibase.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <ctype.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PREFIX "bfshare"
#define VERSION '1'
#define COMMAND "blockfetchget"

enum { LENGTH_BYTES = 2, MIN_CHECKSUM_BYTES = 4, GROUP_BYTES = 5, GROUP_CHARACTERS = 8 };

// The bytes of the character that `text` starts with, or 0 if a terminal would not show it as it
// is.
static size_t plain_character_length(struct view text)
{
    const uint8_t first = text.data[0];
    const size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 1;
    const struct view character = view_of(text.data, MIN(length, text.length));
    struct buffer shown = { 0 };
    text_escape(&shown, character);
    const bool is_plain = view_equal(buffer_view(&shown), character);
    buffer_fini(&shown);
    return is_plain ? character.length : 0;
}

void ticket_set_name(struct ticket *ticket, struct view name)
{
    const size_t length = MIN(name.length, TICKET_MAX_NAME_BYTES);
    for (size_t at = 0; at < length;) {
        const size_t plain =
            name.data[at] == '/' ? 0 : plain_character_length(view_of(name.data + at, length - at));
        memcpy(ticket->name + at, plain > 0 ? (const void *)(name.data + at) : "_", MAX(plain, 1));
        at += MAX(plain, 1);
    }
    ticket->name[length] = '\0';
    if (length <= strlen("..") && strspn(ticket->name, ".") == length)
        memcpy(ticket->name, "shared", sizeof "shared");
}

static size_t whole_length(size_t field_bytes)
{
    return roundup(LENGTH_BYTES + field_bytes + MIN_CHECKSUM_BYTES, GROUP_BYTES);
}

static void append_sealed(struct buffer *out, struct view fields)
{
    buffer_append_big_endian(out, LENGTH_BYTES, fields.length);
    buffer_append(out, fields);
    uint8_t checksum[crypto_generichash_BYTES_MIN];
    crypto_generichash(checksum, sizeof checksum, out->data, out->length, NULL, 0);
    buffer_append(out, view_of(checksum, whole_length(fields.length) - out->length));
}

char *ticket_format(const struct ticket *ticket)
{
    struct buffer fields = { 0 }, sealed = { 0 }, text = { 0 };
    buffer_append(&fields, view_of(ticket->secret, sizeof ticket->secret));
    buffer_append_prefixed(&fields, peer_id_bytes(&ticket->sender));
    buffer_append_prefixed(&fields, cid_bytes(&ticket->root));
    buffer_append_prefixed(&fields, view_of_string(ticket->name));
    for (size_t i = 0; i < ticket->address_count; i++)
        buffer_append_prefixed(&fields, multiaddr_bytes(&ticket->addresses[i]));
    append_sealed(&sealed, buffer_view(&fields));
    buffer_printf(&text, PREFIX "%c", VERSION);
    base_encode(BASE_32, buffer_view(&sealed), &text);
    char *formatted = view_copy_string(buffer_view(&text));
    buffer_fini(&fields);
    buffer_fini(&sealed);
    buffer_fini(&text);
    return formatted;
}

// Mail and chat programs wrap, indent and quote what is pasted, and people paste the whole
// command. The caller frees the copy.
static char *letters_and_digits(const char *text)
{
    char *kept = memory_copy_string(text), *end = kept;
    for (; *text != '\0'; text++)
        if (isalnum((unsigned char)*text))
            *end++ = (char)tolower((unsigned char)*text);
    *end = '\0';
    if (text_starts_with(view_of_string(kept), COMMAND PREFIX))
        memmove(kept, kept + strlen(COMMAND), strlen(kept) - strlen(COMMAND) + 1);
    return kept;
}

bool ticket_is_meant(const char *text)
{
    char *kept = letters_and_digits(text);
    const bool is_meant = text_starts_with(view_of_string(kept), PREFIX);
    free(kept);
    return is_meant;
}

void ticket_hide_in(char *text)
{
    while ((text = strcasestr(text, PREFIX)) != NULL) {
        text += strlen(PREFIX);
        size_t length = 0;
        while (isalnum((unsigned char)text[length]))
            length++;
        if (length <= TICKET_SECRET_BYTES)
            continue;
        memmove(text + strlen("..."), text + length, strlen(text + length) + 1);
        memset(text, '.', strlen("..."));
    }
}

static bool refuse_mistyped(struct error *error)
{
    return FAIL(error, STATUS_USAGE,
                "the ticket has a wrong, missing or extra character; copy it again");
}

// Leaves `fields` pointing into `bytes`.
static bool unseal(struct view text, struct buffer *bytes, struct view *fields, struct error *error)
{
    const size_t given = text.length;
    struct view group;
    bool is_readable = true;
    while (is_readable && view_take(&text, GROUP_CHARACTERS, &group))
        is_readable = base_decode(BASE_32, group, bytes);
    struct view rest = buffer_view(bytes);
    uint64_t field_bytes = 0;
    if (!view_take_big_endian(&rest, LENGTH_BYTES, &field_bytes) ||
        bytes->length < whole_length(field_bytes))
        return is_readable ? FAIL(error, STATUS_USAGE,
                                  "the ticket is shorter than it says: some of it is missing or "
                                  "mistyped; copy all of it again")
                           : refuse_mistyped(error);
    *fields = view_of(rest.data, field_bytes);
    struct buffer expected = { 0 };
    append_sealed(&expected, *fields);
    const bool is_intact = view_starts_with(buffer_view(bytes), buffer_view(&expected));
    buffer_fini(&expected);
    return (is_intact || refuse_mistyped(error)) &&
           (given == whole_length(field_bytes) / GROUP_BYTES * GROUP_CHARACTERS ||
            FAIL(error, STATUS_USAGE,
                 "other text follows the ticket; -o names the output, and --include picks a part"));
}

static bool take_fields(struct view fields, struct ticket *ticket, struct error *error)
{
    struct view secret, sender, root, name, address;
    if (!view_take(&fields, sizeof ticket->secret, &secret) ||
        !view_take_prefixed(&fields, &sender) || !view_take_prefixed(&fields, &root) ||
        !view_take_prefixed(&fields, &name) || !peer_id_decode(sender, &ticket->sender, error) ||
        !cid_decode(root, &ticket->root, error))
        return false;
    memcpy(ticket->secret, secret.data, secret.length);
    ticket_set_name(ticket, name);
    while (ticket->address_count < TICKET_MAX_ADDRESSES && view_take_prefixed(&fields, &address))
        if (!multiaddr_decode(address, &ticket->addresses[ticket->address_count++], error))
            return false;
    return ticket->address_count > 0 && fields.length == 0;
}

bool ticket_parse(const char *text, struct ticket *ticket, struct error *error)
{
    *ticket = (struct ticket){ 0 };
    if (!ticket_is_meant(text))
        return FAIL(error, STATUS_USAGE, "a ticket starts with " PREFIX);
    char *kept = letters_and_digits(text);
    const char version = kept[strlen(PREFIX)];
    struct buffer bytes = { 0 };
    struct view fields = { 0 };
    const bool is_valid =
        (version == VERSION || version == '\0' ||
         FAIL(error, STATUS_USAGE, "the ticket is mistyped, or from a later blockfetch")) &&
        unseal(view_of_string(kept + strlen(PREFIX) + (version != '\0')), &bytes, &fields, error) &&
        (take_fields(fields, ticket, error) ||
         FAIL(error, STATUS_USAGE, "the ticket is malformed: `share` did not make it"));
    buffer_fini(&bytes);
    free(kept);
    return is_valid;
}
