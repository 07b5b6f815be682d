/* Starts a keeper, and waits until its sandbox is running. The caller has locked the folder. */
#pragma once

#include "common/wire/keeper.h"
#include "host/library/sandbox/clone.h"

bool launch_new(const struct keeper_start *start, const struct clone_order *order, int folder,
                const jiffy_snapshot *snapshot, jiffy_error *error);

/* For a hibernated sandbox. `secrets` may be NULL. */
bool launch_again(const char *name, const struct proxy_start *secrets, int folder,
                  jiffy_error *error);
