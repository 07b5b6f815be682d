/* Turns the initial RAM disk into an ordinary Linux system on the root disk. */
#pragma once

/* Mounts the root disk and moves into it. Returns what failed, with errno, or NULL. */
const char *system_enter_root(void);

/* Mounts /proc, /sys, /dev and their like below the current root, and brings up loopback. */
const char *system_populate(void);
