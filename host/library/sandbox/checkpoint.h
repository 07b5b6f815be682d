/* Saves a running sandbox, as a layer over what it was restored from or last saved as. */
#pragma once

#include "host/library/sandbox/local.h"

/* The result has no name in the store, and becomes the sandbox's base. */
jiffy_snapshot *checkpoint_take(struct local *local, jiffy_error *error);
