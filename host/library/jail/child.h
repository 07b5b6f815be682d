/* Ends a jailed program. */
#pragma once

#include "jailer/jail.h"

void child_kill(const struct jail_process *process);

/* Kills it, and returns the signal that ended it, or 0. */
int child_reap(const struct jail_process *process);
