#include "daemon/control/tray.h"

#include "runtime/json_fields.h"
#include "runtime/memory.h"
#include "tests/support/random.h"

#include <criterion/criterion.h>

enum { CLIENT = 7 };

static struct tray node, command;

static void tear_down(void)
{
    tray_fini(&node);
    tray_fini(&command);
}

TestSuite(tray, .fini = tear_down, .timeout = 60);

static void offer_to(uint64_t client)
{
    json_t *header = json_object();
    tray_offer(&node, CLIENT, header);
    tray_accept(&command, client, header);
    json_decref(header);
}

// Returns whether the records went by the tray.
static bool pass(const struct tray *from, struct tray *to, size_t length)
{
    struct blob *records = blob_new(length);
    random_fill(&(struct random){ length }, records->data, length);
    const struct view pieces[] = { view_of(records->data, length / 3),
                                   view_of(records->data + length / 3, length - length / 3) };
    json_t *header = json_object();
    void *sent = tray_encode(from, header, pieces, COUNT_OF(pieces));
    const bool is_on_tray = field_number(header, "tray") > 0;
    const size_t header_length = json_dumpb(header, NULL, 0, JSON_COMPACT);

    struct message message;
    struct error error;
    cr_assert(
        message_decode(sent, 1 + header_length + (is_on_tray ? 0 : length), &message, &error));
    cr_assert(tray_unload(to, &message, &error));
    cr_assert(view_equal(message.records, blob_view(records)), "%zu bytes", length);
    message_fini(&message);
    json_decref(header);
    blob_release(records);
    return is_on_tray;
}

Test(tray, carries_large_records_once_both_ends_have_it)
{
    offer_to(CLIENT);
    cr_assert_not(pass(&node, &command, MIB));
    cr_assert_not(pass(&command, &node, TRAY_MIN_BYTES - 1));
    cr_assert(pass(&node, &command, TRAY_MIN_BYTES));
    cr_assert(pass(&command, &node, 4 * MIB));
    cr_assert_not(pass(&node, &command, 4 * MIB + 1));
}

Test(tray, another_commands_is_not_opened_and_the_socket_serves)
{
    offer_to(CLIENT + 1);
    cr_assert_not(pass(&command, &node, MIB));
    cr_assert_not(pass(&node, &command, MIB));
}

Test(tray, a_length_beyond_it_is_refused)
{
    struct message message = { .header = json_pack("{si}", "tray", 1) };
    struct error error;
    cr_assert_not(tray_unload(&node, &message, &error));
    offer_to(CLIENT);
    field_set_number(message.header, "tray", 4 * MIB + 1);
    cr_assert_not(tray_unload(&node, &message, &error));
    message_fini(&message);
}
