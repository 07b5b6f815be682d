/* The emulated host's file systems. Each function returns what failed, with errno, or NULL. */
#pragma once

#include "guest/emulated/call.h"

/* Builds the view of the real host's files, and moves into it. */
const char *mounts_enter(const struct call *call);

/* Writes out what is to be kept. No other process may be left. */
const char *mounts_leave(const struct call *call);
