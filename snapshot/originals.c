/* Copies of the snapshot's pages that a guest keeps writing to. The guest chooses which. */
#include "snapshot/originals.h"

#include <string.h>
#include <sys/mman.h>

#include "common/bitmap.h"

/* A copy that has yet to be used holds zeros, as does a page that no extent lists. */
static bool add(struct originals *originals, const struct snapshot *snapshot, uint64_t page)
{
    const struct snapshot_extent *extent = snapshot_find(snapshot, SNAPSHOT_MEMORY, page);
    if (originals->count == ORIGINALS_MAX)
        return false;
    uint8_t *copy = originals->pages[originals->count];
    originals->numbers[originals->count++] = (uint32_t)page;
    bitmap_fill(originals->held, page, page + 1, true);
    return !extent || extent->first > page ||
           !snapshot_read_pages(snapshot, extent->layer, extent->position + (page - extent->first),
                                1, copy);
}

bool originals_put_back(struct originals *originals, const struct snapshot *snapshot,
                        const uint64_t *changed, uint8_t *memory)
{
    uint64_t pages = snapshot->header->page_count[SNAPSHOT_MEMORY];
    for (uint64_t page = 0; (page = bitmap_find(changed, page, pages, true)) < pages; page++)
        if (!bitmap_get(originals->held, page) && !add(originals, snapshot, page))
            return false;
    for (uint32_t i = 0; i < originals->count; i++)
        memcpy(memory + (uint64_t)originals->numbers[i] * SNAPSHOT_PAGE_SIZE, originals->pages[i],
               SNAPSHOT_PAGE_SIZE);
    return true;
}

void originals_forget(struct originals *originals)
{
    madvise(originals->pages, sizeof(originals->pages), MADV_DONTNEED);
    for (uint32_t i = 0; i < originals->count; i++)
        bitmap_fill(originals->held, originals->numbers[i], originals->numbers[i] + 1, false);
    originals->count = 0;
}
