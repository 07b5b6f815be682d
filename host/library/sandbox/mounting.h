/* Has a sandbox's agent mount its volumes, and write them out. */
#pragma once

#include "host/library/vm/mounts.h"

/* Lengths of paths. A mount is inside another only if its path is longer. */
struct mounting_depth {
    size_t from, to;
};

#define MOUNTING_ALL ((struct mounting_depth){0, SIZE_MAX})

/* Has the agent mount those that are not inherited, or unmount them. */
bool mounting_attach(const struct mounts *mounts, struct mounting_depth depth,
                     jiffy_sandbox *sandbox, jiffy_error *error);
bool mounting_detach(const struct mounts *mounts, struct mounting_depth depth,
                     jiffy_sandbox *sandbox, jiffy_error *error);

/* Has the agent leave the writable ones whole and clean, before the VM is ended in any case. */
bool mounting_seal(struct monitor *monitor, jiffy_error *error);
