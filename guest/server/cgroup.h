/* Gives each command a cgroup, so that all its descendants can be killed, frozen and counted. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Needs cgroup2 on /sys/fs/cgroup. */
bool cgroup_init(void);

/*
 * Shows commands their common parent as the root, so that a container's cgroup freezes with them.
 */
bool cgroup_confine(void);

/* Returns a descriptor of the new cgroup, or -1. */
int cgroup_create(unsigned *id);
void cgroup_adopt(int cgroup, pid_t process);
void cgroup_kill(int cgroup);
bool cgroup_saw_oom_kill(int cgroup);

/* Closes the descriptor. A cgroup with processes left in it stays. */
void cgroup_release(int cgroup, unsigned id);
void cgroup_kill_released(unsigned id);

/* Stops every command and waits until all stand still. False if some do not in time. */
bool cgroup_freeze(void);
void cgroup_thaw(void);
