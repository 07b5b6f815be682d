/* Allows huge pages while a clone fills fresh memory. At other times a touch costs a small page. */
#pragma once

#include "devices/guest_memory.h"

/* Readable each time that the monitor has had some processor time, so never while it is idle. */
extern int growth_timer;

/* Before the jail. If it fails, the timer is -1 and all pages stay small. */
void growth_open(void);

/* When the timer is readable. */
void growth_follow(const struct guest_memory *memory);
