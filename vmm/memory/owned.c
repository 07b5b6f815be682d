/* Finds the pages of the guest's memory that the monitor has its own copy of. */
#include "vmm/memory/owned.h"

#include <fcntl.h>
#include <sys/uio.h>

#include "common/bitmap.h"

/* Linux's Documentation/admin-guide/mm/pagemap.rst. */
#define PAGE_OF_FILE (1ULL << 61)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_PRESENT (1ULL << 63)

#define BATCH 256 /* pages; memory comes in whole MiB */

static int page_map;

bool owned_open(void)
{
    return (page_map = open("/proc/self/pagemap", O_RDONLY)) >= 0;
}

bool owned_collect(const struct guest_memory *memory)
{
    uint64_t entries[BATCH], base = (uintptr_t)memory->host / GUEST_PAGE_SIZE;
    for (uint64_t first = 0; first < memory->size / GUEST_PAGE_SIZE; first += BATCH) {
        if (preadv(page_map, &(struct iovec){entries, sizeof(entries)}, 1,
                   (off_t)((base + first) * sizeof(*entries))) != sizeof(entries))
            return false;
        for (uint64_t i = 0; i < BATCH; i++)
            if ((entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) && !(entries[i] & PAGE_OF_FILE))
                bitmap_fill(memory->dirty, first + i, first + i + 1, true);
    }
    return true;
}
