/* The proof of address translation: the contracts, and then the shipped source. */
#define DIRTY_BITS memory->dirty[0..(memory->size - 1) / GUEST_PAGE_SIZE / 64]
#define MADV_DONTNEED 4 /* which Frama-C's headers lack; no proved function uses it */

#include "common/bitmap.h"
#include "devices/guest_memory.h"

/*@ predicate has_dirty_bits(struct guest_memory *memory) =
        \valid(&DIRTY_BITS) && \base_addr(memory->dirty) != \base_addr(memory); */
#include "tests/proofs/memory.h"

/*@ terminates \true;
    assigns \nothing; */
static uint64_t bits_before(uint64_t bit);

/*@ requires first < end <= CONTROL_MEMORY_MAX;
    requires \valid(bitmap + (first / 64 .. (end - 1) / 64));
    terminates \true;
    assigns bitmap[first / 64 .. (end - 1) / 64]; */
void bitmap_fill(uint64_t *bitmap, uint64_t first, uint64_t end, bool value);

/*@ requires \valid_read(memory);
    terminates \true;
    assigns \nothing;
    ensures \result == (memory->size < GUEST_GAP_START ? memory->size : GUEST_GAP_START); */
static inline uint64_t guest_memory_below_gap(const struct guest_memory *memory);

#include "common/bitmap.c"
#include "devices/guest_memory.c"
