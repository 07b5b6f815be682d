/* Runs the programs in /etc/jiffy/on-clone.d, which reseed generators in user space. */
#pragma once

/* Runs each executable file in the order of their names. Returns why one failed, or NULL. */
const char *hooks_run(void);
