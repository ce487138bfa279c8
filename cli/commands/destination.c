#include "cli/commands/destination.h"

bool destination_pin_request(struct invocation *invocation, bool pins, struct pin_request *request,
                             struct error *error)
{
    if (!invocation_pin_request(invocation, request, error))
        return false;
    request->offline = true;
    return pins || request->name == NULL ||
           FAIL(error, STATUS_USAGE, "--name names a pin, and with these options none is made");
}

bool destination_commit(struct client *client, bool pins, struct pin_request *request,
                        struct error *error)
{
    request->only_root = true;
    return pins ? client_pin(client, request, error) : client_sync(client, error);
}
