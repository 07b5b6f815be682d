/* The virtual machine in KVM: its memory, its interrupt controllers and its clock. */
#include "vmm/vm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/bitmap.h"
#include "common/wire/layout.h"
#include "vmm/report.h"

enum {
    SLOT_BELOW_GAP,
    SLOT_ABOVE_GAP
};

int vm_kvm = -1, vm_fd = -1;
struct guest_memory vm_memory;
static uint64_t *dirty_log;

int vm_call(int fd, unsigned long request, uintptr_t argument, const char *name)
{
    int result;
    while ((result = ioctl(fd, request, argument)) < 0)
        if (errno != EINTR)
            report_fatal(CONTROL_FAILED, errno, "KVM refused %s", name);
    return result;
}

void vm_allocate_memory(uint64_t size)
{
    uint64_t words = bitmap_words(size / GUEST_PAGE_SIZE);
    vm_memory.size = size;
    vm_memory.host = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    report_unless(vm_memory.host != MAP_FAILED, "allocate the guest's memory");
    madvise(vm_memory.host, size, MADV_HUGEPAGE); /* unless main has switched them off */
    vm_memory.dirty = calloc(words, sizeof(uint64_t));
    dirty_log = calloc(words, sizeof(uint64_t));
    report_unless(vm_memory.dirty && dirty_log, "allocate the dirty log");
}

static void add_slot(uint32_t slot, uint64_t address, uint64_t offset, uint64_t size)
{
    struct kvm_userspace_memory_region region = {slot, KVM_MEM_LOG_DIRTY_PAGES, address, size,
                                                 (uintptr_t)vm_memory.host + offset};
    if (size > 0)
        VM_CALL(vm_fd, KVM_SET_USER_MEMORY_REGION, &region);
}

void vm_create(int kvm)
{
    madvise(vm_memory.host, vm_memory.size, MADV_DONTDUMP);
    vm_kvm = kvm;
    vm_fd = VM_CALL(kvm, KVM_CREATE_VM, 0);

    /* Less of KVM for a guest to reach. A host that has no such switch refuses, which is fine. */
    struct kvm_enable_cap no_counters = {KVM_CAP_PMU_CAPABILITY, .args = {KVM_PMU_CAP_DISABLE}};
    ioctl(vm_fd, KVM_ENABLE_CAP, &no_counters);

    uint64_t low = guest_memory_below_gap(&vm_memory);
    add_slot(SLOT_BELOW_GAP, 0, 0, low);
    add_slot(SLOT_ABOVE_GAP, GUEST_GAP_END, low, vm_memory.size - low);
    VM_CALL(vm_fd, KVM_SET_TSS_ADDR, LAYOUT_TSS);
}

void vm_add_doorbell(uint64_t address, int eventfd)
{
    VM_CALL(vm_fd, KVM_IOEVENTFD, (&(struct kvm_ioeventfd){.addr = address, .fd = eventfd}));
}

void vm_add_interrupt_controllers(void)
{
    VM_CALL(vm_fd, KVM_CREATE_IRQCHIP, 0);
}

void vm_mask_legacy_interrupts(void)
{
    for (uint32_t id = KVM_IRQCHIP_PIC_MASTER; id <= KVM_IRQCHIP_PIC_SLAVE; id++)
        VM_CALL(vm_fd, KVM_SET_IRQCHIP, (&(struct kvm_irqchip){id, .chip.pic.imr = UINT8_MAX}));
}

void vm_set_interrupt(unsigned line, bool level)
{
    struct kvm_irq_level request = {.irq = line, .level = level};
    VM_CALL(vm_fd, KVM_IRQ_LINE, &request);
}

uint64_t vm_collect_dirty_pages(void)
{
    struct kvm_dirty_log request = {SLOT_BELOW_GAP, .dirty_bitmap = dirty_log};
    VM_CALL(vm_fd, KVM_GET_DIRTY_LOG, &request);
    if (vm_memory.size > GUEST_GAP_START) {
        request.slot = SLOT_ABOVE_GAP;
        request.dirty_bitmap = dirty_log + bitmap_words(GUEST_GAP_START / GUEST_PAGE_SIZE);
        VM_CALL(vm_fd, KVM_GET_DIRTY_LOG, &request);
    }

    uint64_t pages = vm_memory.size / GUEST_PAGE_SIZE;
    for (uint64_t i = 0; i < bitmap_words(pages); i++)
        if (dirty_log[i])
            vm_memory.dirty[i] |= dirty_log[i];
    return bitmap_count(vm_memory.dirty, 0, pages);
}

void vm_part_state(int fd, const struct vm_part *part, void *value, struct device_state *state)
{
    if (!state->loading)
        vm_call(fd, part->get, (uintptr_t)value, part->name);
    device_state_bytes(state, value, part->size);
    if (!state->loading || state->failed || ioctl(fd, part->set, value) == 0)
        return;
    report_unless(errno != ENOMEM, "load the machine's state");
    report_fatal(CONTROL_INCOMPATIBLE, errno, "this host's KVM refuses its %s", part->name);
}

void vm_state(struct device_state *state)
{
    static const struct vm_part controller = {KVM_GET_IRQCHIP, KVM_SET_IRQCHIP,
                                              sizeof(struct kvm_irqchip), "interrupt controller"};
    for (uint32_t id = 0; id < KVM_NR_IRQCHIPS; id++)
        vm_part_state(vm_fd, &controller, &(struct kvm_irqchip){.chip_id = id}, state);

    /* Only the reading is kept. With KVM's flags, the clock would jump by the snapshot's age. */
    struct kvm_clock_data clock = {0};
    if (!state->loading)
        VM_CALL(vm_fd, KVM_GET_CLOCK, &clock);
    DEVICE_STATE(state, clock.clock);
    if (state->loading)
        VM_CALL(vm_fd, KVM_SET_CLOCK, &clock);
}
