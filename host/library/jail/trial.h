/* Finds out, by trying, which layers of the jail this host cannot provide. */
#pragma once

#include <stdint.h>

/* `layers`, and those that fail once they are dropped. 0 if dropping layers does not help. */
uint32_t trial_layers_to_drop(uint32_t layers);
