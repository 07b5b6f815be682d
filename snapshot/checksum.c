/* XXH64, as in the xxHash specification, without its steps for a partial stripe. */
#include "snapshot/checksum.h"

#include <string.h>

#define PRIME_1 0x9e3779b185ebca87ULL
#define PRIME_2 0xc2b2ae3d27d4eb4fULL
#define PRIME_3 0x165667b19e3779f9ULL
#define PRIME_4 0x85ebca77c2b2ae63ULL

static uint64_t rotate(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

static uint64_t absorb(uint64_t accumulator, uint64_t lane)
{
    return rotate(accumulator + lane * PRIME_2, 31) * PRIME_1;
}

static uint64_t merge(uint64_t hash, uint64_t accumulator)
{
    return (hash ^ absorb(0, accumulator)) * PRIME_1 + PRIME_4;
}

static uint64_t lane_at(const uint8_t *bytes)
{
    uint64_t lane;
    memcpy(&lane, bytes, sizeof(lane));
    return lane;
}

uint64_t checksum_of(const void *bytes, size_t size, uint64_t seed)
{
    uint64_t first = seed + PRIME_1 + PRIME_2, second = seed + PRIME_2;
    uint64_t third = seed, fourth = seed - PRIME_1;
    for (size_t offset = 0; offset < size; offset += CHECKSUM_STRIPE) {
        const uint8_t *stripe = (const uint8_t *)bytes + offset;
        first = absorb(first, lane_at(stripe));
        second = absorb(second, lane_at(stripe + 8));
        third = absorb(third, lane_at(stripe + 16));
        fourth = absorb(fourth, lane_at(stripe + 24));
    }

    uint64_t hash = rotate(first, 1) + rotate(second, 7) + rotate(third, 12) + rotate(fourth, 18);
    hash = merge(merge(merge(merge(hash, first), second), third), fourth) + size;
    hash = (hash ^ hash >> 33) * PRIME_2;
    hash = (hash ^ hash >> 29) * PRIME_3;
    return hash ^ hash >> 32;
}
