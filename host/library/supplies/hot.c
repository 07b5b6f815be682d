/* A copy of the chunks that hold a snapshot's working set, in huge pages. */
#include "host/library/supplies/hot.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "common/io.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* from Linux 6.1 */
#endif

#define CHUNKS_MAX 128

static bool read_chunk(const struct snapshot *snapshot, uint64_t first, uint8_t *bytes)
{
    uint64_t end = first + SNAPSHOT_CHUNK_PAGES;
    for (uint64_t page = first, count; page < end; page += count) {
        const struct snapshot_extent *extent = snapshot_find(snapshot, SNAPSHOT_MEMORY, page);
        if (!extent || (page = MAX(page, extent->first)) >= end)
            break;
        count = MIN(MIN(end, extent->first + extent->count) - page, SNAPSHOT_READ_MAX);
        if (snapshot_read_pages(snapshot, extent->layer, extent->position + (page - extent->first),
                                (unsigned)count, bytes + (page - first) * SNAPSHOT_PAGE_SIZE))
            return false;
    }
    return true;
}

/* Collapsing works whatever the host's setting for huge pages, but needs one page to start from. */
static bool add_chunk(int file, const struct snapshot *snapshot, uint64_t chunk, uint8_t *window)
{
    return io_write_at(file, "", 1, chunk * SNAPSHOT_CHUNK_SIZE) &&
           mmap(window, SNAPSHOT_CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                (off_t)(chunk * SNAPSHOT_CHUNK_SIZE)) != MAP_FAILED &&
           madvise(window, SNAPSHOT_CHUNK_SIZE, MADV_DONTFORK) == 0 &&
           madvise(window, SNAPSHOT_CHUNK_SIZE, MADV_COLLAPSE) == 0 &&
           read_chunk(snapshot, chunk * SNAPSHOT_CHUNK_PAGES, window);
}

static bool fill(int file, const struct snapshot *snapshot, const uint64_t *hot, uint64_t chunks)
{
    uint8_t *space =
        mmap(NULL, 2 * SNAPSHOT_CHUNK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (space == MAP_FAILED)
        return false;
    bool filled = ftruncate(file, (off_t)(chunks * SNAPSHOT_CHUNK_SIZE)) == 0;
    for (uint64_t i = 0; filled && (i = bitmap_find(hot, i, chunks, true)) < chunks; i++)
        filled = add_chunk(file, snapshot, i, space + -(uintptr_t)space % SNAPSHOT_CHUNK_SIZE);
    munmap(space, 2 * SNAPSHOT_CHUNK_SIZE);
    return filled;
}

/* Going past the limit would raise a signal in the caller. */
static bool may_make_file(uint64_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

int hot_make_file(const struct snapshot *snapshot)
{
    uint64_t chunks = howmany(snapshot->header->page_count[SNAPSHOT_MEMORY], SNAPSHOT_CHUNK_PAGES);
    uint64_t *hot = snapshot_mark_chunks(snapshot, 0);
    int file = -1;
    if (hot && bitmap_count(hot, 0, chunks) <= CHUNKS_MAX &&
        may_make_file(chunks * SNAPSHOT_CHUNK_SIZE))
        file = memfd_create("jiffy-hot-pages", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 &&
        !(fill(file, snapshot, hot, chunks) &&
          fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0))
        io_close(&file);
    free(hot);
    return file;
}
