/* Has a sandbox's agent mount its volumes, and write them out. */
#pragma once

#include "host/library/vm/mounts.h"

/* Has the agent mount those that are not inherited, or unmount them. */
bool mounting_attach(const struct mounts *mounts, jiffy_sandbox *sandbox, jiffy_error *error);
bool mounting_detach(const struct mounts *mounts, jiffy_sandbox *sandbox, jiffy_error *error);

/* Has the agent leave the writable ones whole and clean, before the VM is ended in any case. */
bool mounting_seal(struct monitor *monitor, jiffy_error *error);
