/* Faults in a snapshot's working set, so that the guest need not exit for each page of it. */
#include "vmm/prefetch.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/bitmap.h"
#include "jailer/pre_fault.h"
#include "vmm/vm.h"

/* False where KVM has no such call, or no nested paging. The guest then takes the faults itself. */
static bool map_for_guest(int vcpu, uint64_t first, uint64_t end)
{
    uint64_t offset = first * SNAPSHOT_PAGE_SIZE;
    uint64_t gap = offset < GUEST_GAP_START ? 0 : GUEST_GAP_END - GUEST_GAP_START;
    struct kvm_pre_fault_memory range = {offset + gap, (end - first) * SNAPSHOT_PAGE_SIZE};
    return ioctl(vcpu, KVM_PRE_FAULT_MEMORY, &range) == 0; /* it stops at the gap */
}

void prefetch_working_set(const struct restore *restore, int vcpu)
{
    const struct snapshot *snapshot = restore->snapshot;
    const struct snapshot_run *runs = snapshot->runs, *end = runs + snapshot->header->run_count;
    /* First, since KVM maps a page for writing only if the clone has its own copy. */
    for (const struct snapshot_run *run = runs; run < end; run++)
        if (run->flags & SNAPSHOT_RUN_WRITTEN)
            madvise(restore->memory + (uint64_t)run->first * SNAPSHOT_PAGE_SIZE,
                    (uint64_t)run->count * SNAPSHOT_PAGE_SIZE, MADV_POPULATE_WRITE);

    /* Runs that touch take one call. So do those in a chunk that is still one huge page. */
    bool has_huge_pages = restore->hot && !vm_is_logging;
    uint64_t *split = has_huge_pages ? snapshot_mark_chunks(snapshot, SNAPSHOT_RUN_WRITTEN) : NULL;
    for (const struct snapshot_run *run = runs, *first = runs; run < end; run++) {
        uint64_t stop = run->first + run->count, chunk = (stop - 1) / SNAPSHOT_CHUNK_PAGES;
        uint64_t next = run + 1 < end ? run[1].first : UINT64_MAX;
        if (next == stop ||
            (split && next / SNAPSHOT_CHUNK_PAGES == chunk && !bitmap_get(split, chunk)))
            continue;
        if (!map_for_guest(vcpu, first->first, stop))
            break;
        first = run + 1;
    }
    free(split);
}
