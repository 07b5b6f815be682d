/* Translates guest addresses. Reads guest-controlled values. */
#include "devices/guest_memory.h"

#include <stddef.h>
#include <sys/mman.h>

#include "common/bitmap.h"

void *guest_memory_pointer(const struct guest_memory *memory, uint64_t address, uint64_t size,
                           enum guest_access access)
{
    uint64_t offset = address;
    uint64_t limit = guest_memory_below_gap(memory);
    if (address >= GUEST_GAP_END) {
        offset = address - (GUEST_GAP_END - GUEST_GAP_START);
        limit = memory->size;
    }
    /* Written as a subtraction, which cannot wrap. */
    if (offset >= limit || size > limit - offset)
        return NULL;

    if (access == GUEST_WRITE && size > 0)
        bitmap_fill(memory->dirty, offset / GUEST_PAGE_SIZE,
                    (offset + size - 1) / GUEST_PAGE_SIZE + 1, true);
    return memory->host + offset;
}

void guest_memory_release(const struct guest_memory *memory, void *bytes, uint64_t size)
{
    uint64_t offset = (uint64_t)((uint8_t *)bytes - memory->host);
    uint64_t first = (offset + GUEST_PAGE_SIZE - 1) / GUEST_PAGE_SIZE;
    uint64_t end = (offset + size) / GUEST_PAGE_SIZE;
    if (first >= end)
        return;
    madvise(memory->host + first * GUEST_PAGE_SIZE, (end - first) * GUEST_PAGE_SIZE, MADV_DONTNEED);
    bitmap_fill(memory->dirty, first, end, false); /* nothing there is worth saving */
}
