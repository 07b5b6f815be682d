/* The checksum of manifests and pages. It finds damage; it is no defence against a forger. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CHECKSUM_STRIPE 32

/* XXH64, for a size that is a positive multiple of CHECKSUM_STRIPE. */
uint64_t checksum_of(const void *bytes, size_t size, uint64_t seed);
