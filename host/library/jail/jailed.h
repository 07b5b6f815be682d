/* Starts and reaps Jiffy's jailed programs: the monitor and the network's helpers. */
#pragma once

#include "jailer/jail.h"
#include "sdk/include/jiffy.h"

/*
 * `control` becomes a sequenced-packet socket to its standard streams, and `uid` what it is to give
 * to jail_enter. Even if this fails, reap the process and close what is no longer -1.
 */
bool jailed_start(const char *name, int cgroup, uint32_t without, struct jail_process *process,
                  int *control, uint32_t *uid, jiffy_error *error);

void jailed_kill(const struct jail_process *process);

/* Kills it, and returns the signal that ended it, or 0. */
int jailed_reap(const struct jail_process *process);
