/* Puts a snapshot's memory in place, lazily. */
#include "snapshot/restore.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * Each registered range and each mapping splits the address space, which costs time and has a
 * limit. So the pager also covers short gaps, and without one, short extents are copied.
 */
#define COVERED_GAP_MAX 256
#define COPIED_EXTENT_MAX 8

static bool is_served(const struct snapshot_extent *extent, enum restore_mode mode)
{
    return mode == RESTORE_UFFD ||
           (mode == RESTORE_AUTO && !(extent->flags & SNAPSHOT_EXTENT_MAPPED));
}

static bool register_served(const struct snapshot *snapshot, enum restore_mode mode,
                            struct pager *pager)
{
    if (pager->touched) /* zero pages belong to the working set too */
        return pager_register(pager, 0, snapshot->header->page_count[SNAPSHOT_MEMORY]);

    uint64_t first = 0, end = 0;
    for (uint32_t i = 0; i < snapshot->header->extent_count[SNAPSHOT_MEMORY]; i++) {
        const struct snapshot_extent *extent = &snapshot->extents[SNAPSHOT_MEMORY][i];
        if (!is_served(extent, mode))
            continue;
        if (first == end || extent->first - end > COVERED_GAP_MAX) {
            if (first < end && !pager_register(pager, first, end))
                return false;
            first = extent->first;
        }
        end = extent->first + extent->count;
    }
    return first == end || pager_register(pager, first, end);
}

static bool place(const struct snapshot *snapshot, const struct snapshot_extent *extent,
                  uint8_t *memory, bool copy)
{
    uint8_t *address = memory + (uint64_t)extent->first * SNAPSHOT_PAGE_SIZE;
    size_t size = (size_t)extent->count * SNAPSHOT_PAGE_SIZE;
    off_t offset = (off_t)extent->position * SNAPSHOT_PAGE_SIZE;
    int fd = snapshot->layers[extent->layer];
    if (copy) {
        errno = EIO;
        return pread(fd, address, size, offset) == (ssize_t)size;
    }
    return mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
                offset) != MAP_FAILED;
}

bool restore_memory(const struct snapshot *snapshot, uint8_t *memory, enum restore_mode mode,
                    struct pager *pager, uint64_t *pages_mapped)
{
    /* Registering comes first: a mapping may replace part of a range, but cannot be registered. */
    if (mode != RESTORE_MMAP && !register_served(snapshot, mode, pager))
        return false;
    for (uint32_t i = 0; i < snapshot->header->extent_count[SNAPSHOT_MEMORY]; i++) {
        const struct snapshot_extent *extent = &snapshot->extents[SNAPSHOT_MEMORY][i];
        if (is_served(extent, mode))
            continue;
        bool copy = mode == RESTORE_MMAP && extent->count <= COPIED_EXTENT_MAX;
        if (!place(snapshot, extent, memory, copy))
            return false;
        *pages_mapped += copy ? 0 : extent->count;
    }
    return true;
}
