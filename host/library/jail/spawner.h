/* Chooses who makes a jailed program's namespaces: this process, or jiffy-spawn on its behalf. */
#pragma once

#include "jailer/jail.h"

/*
 * As jail_spawn and then jail_assign_uid, for the installed program at `path`. `control` becomes a
 * sequenced-packet socket to its standard streams. Even if this fails, reap the process and close
 * what is not -1.
 */
uint32_t spawner_start(const char *path, int cgroup, uint32_t without, struct jail_process *process,
                       int *control, uint32_t *uid);

void spawner_kill(const struct jail_process *process);

/* Kills it, and returns the signal that ended it, or 0. */
int spawner_reap(const struct jail_process *process);
