/* Arrays of bits in 64-bit words. */
#include "common/bitmap.h"

/* Those in the same word. */
static uint64_t bits_before(uint64_t bit)
{
    return UINT64_MAX >> 1 >> (63 - bit % 64);
}

void bitmap_fill(uint64_t *bitmap, uint64_t first, uint64_t end, bool value)
{
    /*@ loop invariant first <= bit;
        loop assigns bit, bitmap[first / 64 .. (end - 1) / 64];
        loop variant end - bit; */
    for (uint64_t bit = first; bit < end; bit += 64 - bit % 64) {
        uint64_t *word = &bitmap[bit / 64];
        uint64_t mask = ~bits_before(bit);
        if (end / 64 == bit / 64)
            mask &= bits_before(end);
        uint64_t filled = value ? *word | mask : *word & ~mask;
        if (filled != *word) /* an untouched page of a large bitmap costs no memory */
            *word = filled;
    }
}

uint64_t bitmap_find(const uint64_t *bitmap, uint64_t first, uint64_t end, bool value)
{
    for (uint64_t bit = first; bit < end; bit += 64 - bit % 64) {
        uint64_t matches = (value ? bitmap[bit / 64] : ~bitmap[bit / 64]) >> (bit % 64);
        if (matches) {
            uint64_t found = bit + (uint64_t)__builtin_ctzll(matches);
            return found < end ? found : end;
        }
    }
    return end;
}

uint64_t bitmap_count(const uint64_t *bitmap, uint64_t first, uint64_t end)
{
    uint64_t count = 0;
    while ((first = bitmap_find(bitmap, first, end, true)) < end) {
        uint64_t run_end = bitmap_find(bitmap, first, end, false);
        count += run_end - first;
        first = run_end;
    }
    return count;
}
