/* The guest's RAM, and the only way from a guest address to a pointer. */
#pragma once

#include <stdint.h>

#define GUEST_PAGE_SIZE 4096

/* Devices live in this gap. RAM that does not fit below it continues above it. */
#define GUEST_GAP_START (3ULL << 30)
#define GUEST_GAP_END (4ULL << 30)

struct guest_memory {
    uint8_t *host; /* all of RAM in one piece, without the gap */
    uint64_t size;
    uint64_t *dirty; /* a bit for each page; KVM's log misses what the monitor writes */
};

enum guest_access {
    GUEST_READ,
    GUEST_WRITE
};

/*
 * Returns NULL unless all of the range is RAM. The guest may change those bytes at any time, so
 * copy a field once, then check and use the copy. Do not keep a pointer for writing across a save.
 */
void *guest_memory_pointer(const struct guest_memory *memory, uint64_t address, uint64_t size,
                           enum guest_access access);

/* Gives the host back the whole pages in a range from above. Their contents become undefined. */
void guest_memory_release(const struct guest_memory *memory, void *bytes, uint64_t size);

static inline uint64_t guest_memory_below_gap(const struct guest_memory *memory)
{
    return memory->size < GUEST_GAP_START ? memory->size : GUEST_GAP_START;
}
