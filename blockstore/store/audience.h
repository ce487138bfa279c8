// Who may have a block. Each includes those before it, and a block has the widest that any of its
// pins and claims, or its arrival, gives it.
#pragma once

enum audience {
    AUDIENCE_OWNER, // our own commands alone, as for what a removed pin has left
    AUDIENCE_PRIVATE,
    AUDIENCE_PUBLIC,
};
