/* Faults in a snapshot's working set, so that the guest need not exit for each page of it. */
#include "vmm/prefetch.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "jailer/pre_fault.h"
#include "vmm/vm.h"

/* False where KVM has no such call, or no nested paging. The guest then takes the faults itself. */
static bool map_for_guest(int vcpu, uint64_t offset, uint64_t size)
{
    uint64_t gap = offset < GUEST_GAP_START ? 0 : GUEST_GAP_END - GUEST_GAP_START;
    struct kvm_pre_fault_memory range = {offset + gap, size};
    return ioctl(vcpu, KVM_PRE_FAULT_MEMORY, &range) == 0; /* it stops at the gap */
}

void prefetch_working_set(const struct snapshot *snapshot, int vcpu)
{
    bool can_map = true;
    for (uint32_t i = 0; i < snapshot->header->run_count; i++) {
        const struct snapshot_run *run = &snapshot->runs[i];
        uint64_t offset = (uint64_t)run->first * SNAPSHOT_PAGE_SIZE;
        uint64_t size = (uint64_t)run->count * SNAPSHOT_PAGE_SIZE;
        /* First, since KVM maps a page for writing only if the clone has its own copy. */
        if (run->flags & SNAPSHOT_RUN_WRITTEN)
            madvise(vm_memory.host + offset, size, MADV_POPULATE_WRITE);
        can_map = can_map && map_for_guest(vcpu, offset, size);
    }
}
