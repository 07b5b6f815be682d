/* Saves a running sandbox, as a layer over what it was restored from or last saved as. */
#pragma once

#include "host/library/sandbox/local.h"

/* The result has no name in the store, and becomes the sandbox's base. */
jiffy_snapshot *checkpoint_take(struct local *local, bool is_for_disk, jiffy_error *error);

/* Takes the snapshot over, and returns it or, if it has many layers, the same in few. */
jiffy_snapshot *checkpoint_shorten(jiffy_snapshot *chain);

typedef bool checkpoint_store(struct local *local, const jiffy_snapshot *saved, jiffy_error *error);

/*
 * For hibernation. Ends the VM if `store` succeeds, and otherwise lets it go on. The snapshot has
 * its volumes mounted without a note of them, and the writable ones sealed until the guest thaws.
 */
bool checkpoint_last(struct local *local, checkpoint_store *store, jiffy_error *error);
