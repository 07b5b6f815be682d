/* Puts a snapshot's memory in place, lazily. */
#include "snapshot/restore.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "common/bitmap.h"

/*
 * Each registered range and each mapping splits the address space, which costs time and has a
 * limit. So the pager also covers short gaps, and without one, short extents are copied.
 */
#define COVERED_GAP_MAX 256
#define COPIED_EXTENT_MAX 8

/* A chunk with this many written pages is quicker to copy whole, into a huge page. */
#define DENSE_PAGES (SNAPSHOT_CHUNK_PAGES * 3 / 4)

enum way {
    WAY_HOT,
    WAY_SERVED,
    WAY_MAPPED,
    WAY_COPIED
};

static enum way way_of(const struct restore *restore, const struct snapshot_extent *extent)
{
    uint64_t end = howmany(extent->first + extent->count, SNAPSHOT_CHUNK_PAGES);
    if (restore->hot &&
        bitmap_find(restore->hot, extent->first / SNAPSHOT_CHUNK_PAGES, end, false) == end)
        return WAY_HOT;
    if (restore->mode == RESTORE_MMAP)
        return extent->count <= COPIED_EXTENT_MAX ? WAY_COPIED : WAY_MAPPED;
    bool is_marked = extent->flags & SNAPSHOT_EXTENT_MAPPED;
    return restore->mode == RESTORE_AUTO && is_marked ? WAY_MAPPED : WAY_SERVED;
}

static bool register_served(const struct restore *restore)
{
    const struct snapshot *snapshot = restore->snapshot;
    struct pager *pager = restore->pager;
    if (pager->touched) /* zero pages belong to the working set too */
        return pager_register(pager, 0, snapshot->header->page_count[SNAPSHOT_MEMORY]);

    uint64_t first = 0, end = 0;
    for (uint32_t i = 0; i < snapshot->header->extent_count[SNAPSHOT_MEMORY]; i++) {
        const struct snapshot_extent *extent = &snapshot->extents[SNAPSHOT_MEMORY][i];
        if (way_of(restore, extent) != WAY_SERVED)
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

static bool map(struct restore *restore, uint64_t first, uint64_t count, int fd, uint64_t position)
{
    restore->pages_mapped += count;
    return mmap(restore->memory + first * SNAPSHOT_PAGE_SIZE, count * SNAPSHOT_PAGE_SIZE,
                PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
                (off_t)position * SNAPSHOT_PAGE_SIZE) != MAP_FAILED;
}

static bool map_hot_chunks(struct restore *restore)
{
    uint64_t pages = restore->snapshot->header->page_count[SNAPSHOT_MEMORY];
    uint64_t chunks = restore->hot ? howmany(pages, SNAPSHOT_CHUNK_PAGES) : 0;
    for (uint64_t chunk, end = 0;
         (chunk = bitmap_find(restore->hot, end, chunks, true)) < chunks;) {
        end = bitmap_find(restore->hot, chunk, chunks, false);
        uint64_t first = chunk * SNAPSHOT_CHUNK_PAGES;
        if (!map(restore, first, MIN(end * SNAPSHOT_CHUNK_PAGES, pages) - first, restore->hot_file,
                 first))
            return false;
    }
    return true;
}

/* Makes them anonymous again. The runs are sorted, and never overlap. */
static bool clear_dense_chunks(struct restore *restore)
{
    const struct snapshot_run *run = restore->snapshot->runs;
    uint64_t chunks = restore->snapshot->header->page_count[SNAPSHOT_MEMORY] / SNAPSHOT_CHUNK_PAGES;
    uint64_t chunk = 0, written = 0;
    for (uint32_t i = 0; i < restore->snapshot->header->run_count; i++, run++) {
        uint64_t end = run->flags & SNAPSHOT_RUN_WRITTEN ? run->first + run->count : 0;
        for (uint64_t page = run->first; page < end; page++) {
            written = page / SNAPSHOT_CHUNK_PAGES == chunk ? written + 1 : 1;
            chunk = page / SNAPSHOT_CHUNK_PAGES;
            uint8_t *start = restore->memory + chunk * SNAPSHOT_CHUNK_SIZE;
            if (written != DENSE_PAGES || chunk == chunks)
                continue;
            if (mmap(start, SNAPSHOT_CHUNK_SIZE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED)
                return false;
            madvise(start, SNAPSHOT_CHUNK_SIZE, MADV_HUGEPAGE);
            bitmap_fill(restore->dense, chunk, chunk + 1, true);
        }
    }
    return true;
}

/* Short extents, and whatever lies in a dense chunk. */
static bool copy_pages(const struct restore *restore)
{
    const struct snapshot *snapshot = restore->snapshot;
    for (uint32_t i = 0; i < snapshot->header->extent_count[SNAPSHOT_MEMORY]; i++) {
        const struct snapshot_extent *extent = &snapshot->extents[SNAPSHOT_MEMORY][i];
        bool is_short = way_of(restore, extent) == WAY_COPIED;
        for (uint64_t page = extent->first, end = page + extent->count, next; page < end;
             page = next) {
            next = MIN(end, roundup(page + 1, SNAPSHOT_CHUNK_PAGES));
            struct iovec pages = {restore->memory + page * SNAPSHOT_PAGE_SIZE,
                                  (next - page) * SNAPSHOT_PAGE_SIZE};
            off_t position = (off_t)(extent->position + page - extent->first) * SNAPSHOT_PAGE_SIZE;
            errno = EIO;
            if ((is_short || bitmap_get(restore->dense, page / SNAPSHOT_CHUNK_PAGES)) &&
                preadv(snapshot->layers[extent->layer], &pages, 1, position) !=
                    (ssize_t)pages.iov_len)
                return false;
        }
    }
    return true;
}

bool restore_memory(struct restore *restore)
{
    const struct snapshot *snapshot = restore->snapshot;
    /* Registering comes first: a mapping may replace part of a range, but cannot be registered. */
    if (restore->mode != RESTORE_MMAP && !register_served(restore))
        return false;
    for (uint32_t i = 0; i < snapshot->header->extent_count[SNAPSHOT_MEMORY]; i++) {
        const struct snapshot_extent *extent = &snapshot->extents[SNAPSHOT_MEMORY][i];
        if (way_of(restore, extent) == WAY_MAPPED &&
            !map(restore, extent->first, extent->count, snapshot->layers[extent->layer],
                 extent->position))
            return false;
    }
    return map_hot_chunks(restore) &&
           (restore->mode == RESTORE_UFFD || clear_dense_chunks(restore)) && copy_pages(restore);
}

bool restore_again(const struct restore *restore)
{
    size_t pages = restore->snapshot->header->page_count[SNAPSHOT_MEMORY];
    return madvise(restore->memory, pages * SNAPSHOT_PAGE_SIZE, MADV_DONTNEED) == 0 &&
           copy_pages(restore);
}
