/* Rekeys the kernel's random number generator. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ENTROPY_SEED_WORDS 4

bool entropy_init(void);
bool entropy_reseed(const uint64_t seed[ENTROPY_SEED_WORDS]);
