/* Takes a sandbox back to the snapshot that it was restored from, in the same monitor. */
#pragma once

#include "host/library/sandbox/local.h"

/* Fails if no sandbox can be reset on this host. */
bool reset_check_host(jiffy_error *error);

/* One that fails halfway ends the sandbox, so that none goes on with part of its past. */
bool reset_sandbox(struct local *local, jiffy_error *error);
