/* The reseed device: offers each new generation fresh bits and the time, until it acknowledges. */
#pragma once

#include "devices/device.h"

#define RESEED_SEED_SIZE 32

struct reseed {
    const struct device_host *host;
    uint64_t generation, acknowledged;
    uint8_t seed[RESEED_SEED_SIZE];
    uint64_t link; /* set by the machine: the generation in which it got its network, or 0 */
};

/* Starts the next generation. */
void reseed_offer(struct reseed *reseed, const uint8_t seed[RESEED_SEED_SIZE]);
bool reseed_is_acknowledged(const struct reseed *reseed);

/* The registers are 64 bits wide, and can also be accessed in aligned halves. */
uint64_t reseed_read(const struct reseed *reseed, uint64_t offset, unsigned size);
void reseed_write(struct reseed *reseed, uint64_t offset, unsigned size, uint64_t value);

void reseed_state(struct reseed *reseed, struct device_state *state);
