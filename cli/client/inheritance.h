// What a helper has from the command that started it, and so whether it suits another command.
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/repository.h"

// For the process that is about to become the helper.
void inheritance_publish(const struct repository *owned, const struct config *config);
// Whether the helper reaches the network just as one that this command started would.
bool inheritance_has_our_network(const struct repository *repository, const struct config *config);
// Whether it has a resource limit that could fail our work, and that we do not have.
bool inheritance_has_tighter_limits(const struct repository *repository);
