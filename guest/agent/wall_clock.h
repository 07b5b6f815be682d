/* Keeps the guest's wall clock with the host's, which may be stepped or may sleep. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WALL_CLOCK_PERIOD_MS 5000 /* how often an idle guest looks */

/* Both take the host's time, in nanoseconds since 1970. */
bool wall_clock_set(uint64_t host_ns);

/* Moves the clock as far as the host's has jumped, so a command's own setting of it holds. */
void wall_clock_follow(uint64_t host_ns);
