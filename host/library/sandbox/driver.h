/* Makes a sandbox whose VM this process holds, and carries out its operations. */
#pragma once

#include "host/library/sandbox/local.h"

/* Starts a paused monitor on `base`, with KVM and an empty overlay added to the plan. */
struct local *driver_create(jiffy_snapshot *base, struct monitor_plan *plan, jiffy_error *error);
