/* Finds out, by trying, which walls of the jail this host cannot provide. */
#pragma once

#include <stdint.h>

/* `walls`, and those that fail once they are dropped. 0 if dropping walls does not help. */
uint32_t trial_walls_to_drop(uint32_t walls);
