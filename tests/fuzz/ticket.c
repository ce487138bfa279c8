// A ticket as it is pasted; and its fields behind a right checksum, which anyone can compute.
#include "exchange/share/ticket.h"
#include "blockstore/ipld/multibase.h"
#include "runtime/base/text.h"
#include "tests/fuzz/fuzz.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

static bool check_text(const char *text)
{
    struct ticket ticket, again;
    struct error error;
    if (!ticket_parse(text, &ticket, &error)) {
        REQUIRE(error.status == STATUS_USAGE);
        return false;
    }
    const char *name = ticket.name;
    struct buffer shown = { 0 };
    text_escape(&shown, view_of_string(name));
    REQUIRE(strcmp(buffer_string(&shown), name) == 0 && strchr(name, '/') == NULL);
    REQUIRE(name[0] != '\0' && strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
    buffer_fini(&shown);
    char *copy = ticket_format(&ticket);
    REQUIRE(ticket_parse(copy, &again, &error) && strcmp(again.name, name) == 0 &&
            cid_equal(&again.root, &ticket.root) && again.address_count == ticket.address_count);
    free(copy);
    return true;
}

static void seal(struct view fields, struct buffer *text)
{
    struct buffer bytes = { 0 };
    uint8_t checksum[16];
    buffer_append_big_endian(&bytes, 2, fields.length);
    buffer_append(&bytes, fields);
    crypto_generichash(checksum, sizeof checksum, bytes.data, bytes.length, NULL, 0);
    buffer_append(&bytes, view_of(checksum, 8 - (bytes.length + 8) % 5));
    buffer_printf(text, "bfshare1");
    base_encode(BASE_32, buffer_view(&bytes), text);
    buffer_fini(&bytes);
}

static bool run_ticket(struct view input)
{
    struct buffer text = { 0 };
    if (take_byte(&input) % 2 == 0)
        buffer_append(&text, input);
    else
        seal(take_up_to(&input, UINT16_MAX), &text);
    const bool is_valid = check_text(buffer_string(&text));
    buffer_fini(&text);
    return is_valid;
}

static void seed_ticket(struct seeds *seeds)
{
    const struct cid root = example_cid(0, CODEC_DAG_PB);
    const struct multiaddr address = example_address("/ip4/192.0.2.1/tcp/4101");
    struct buffer fields = { 0 }, text = { 0 };
    buffer_append(&fields, view_of("0123456789abcdef", TICKET_SECRET_BYTES));
    buffer_append_prefixed(&fields, peer_id_bytes(&example_identity(0)->id));
    buffer_append_prefixed(&fields, cid_bytes(&root));
    buffer_append_prefixed(&fields, view_of_string("../caf\u00e9\033"));
    buffer_append_prefixed(&fields, multiaddr_bytes(&address));
    buffer_append_byte(&seeds->draft, 1);
    buffer_append(&seeds->draft, buffer_view(&fields));
    seeds_add_draft(seeds);
    seal(buffer_view(&fields), &text);
    buffer_printf(&seeds->draft, " %s\r\n", buffer_string(&text));
    seeds_add_draft(seeds);
    buffer_fini(&fields);
    buffer_fini(&text);
}

const struct fuzz_target ticket_target = { "ticket", run_ticket, seed_ticket };
