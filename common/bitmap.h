/* Arrays of bits in 64-bit words, the layout of KVM's dirty log. Callers keep within bounds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t bitmap_words(uint64_t bits)
{
    return (bits + 63) / 64;
}

static inline bool bitmap_get(const uint64_t *bitmap, uint64_t bit)
{
    return bitmap[bit / 64] >> (bit % 64) & 1;
}

/* Gives bits [first, end) the value. */
void bitmap_fill(uint64_t *bitmap, uint64_t first, uint64_t end, bool value);

/* How many bits in [first, end) are set. */
uint64_t bitmap_count(const uint64_t *bitmap, uint64_t first, uint64_t end);

/* The first bit in [first, end) that has the value, or `end`. */
uint64_t bitmap_find(const uint64_t *bitmap, uint64_t first, uint64_t end, bool value);
