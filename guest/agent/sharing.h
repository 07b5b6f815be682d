/* Starts a relay for each folder that the host shares. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Returns its process id once the host can connect to it, or -1 with errno. */
pid_t sharing_start(uint32_t slot);
