/* The virtual machine in KVM: its memory, its interrupt controllers and its clock. */
#include "vmm/vm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "common/wire/layout.h"
#include "vmm/memory/owned.h"
#include "vmm/report.h"

#define HUGE_PAGE_SIZE (2u << 20)

int vm_kvm = -1, vm_fd = -1;
struct guest_memory vm_memory;
uint32_t vm_keys[CONTROL_KEYS];
bool vm_is_logging;
static uint64_t *dirty_log;

/* Only seccomp looks at the further arguments. */
static int try_call(int fd, unsigned long request, uintptr_t argument)
{
    return (int)syscall(SYS_ioctl, fd, request, argument, vm_keys[CONTROL_KEY_LOG],
                        vm_keys[CONTROL_KEY_STATE]);
}

int vm_call(int fd, unsigned long request, uintptr_t argument, const char *name)
{
    int result;
    while ((result = try_call(fd, request, argument)) < 0)
        if (errno != EINTR)
            report_fatal(CONTROL_FAILED, errno, "KVM refused %s", name);
    return result;
}

void vm_allocate_memory(uint64_t size, bool is_dense)
{
    uint64_t words = bitmap_words(size / GUEST_PAGE_SIZE);
    uint8_t *space = mmap(NULL, size + HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    report_unless(space != MAP_FAILED, "allocate the guest's memory");
    vm_memory.host = space + -(uintptr_t)space % HUGE_PAGE_SIZE;
    vm_memory.size = size;
    madvise(vm_memory.host, size, is_dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    vm_memory.dirty = calloc(words, sizeof(uint64_t));
    dirty_log = calloc(words, sizeof(uint64_t));
    report_unless(vm_memory.dirty && dirty_log, "allocate the dirty log");
}

/* Slot 0 is the memory below the gap, and slot 1 any above it. Only these three take a slot. */
static void call_for_slots(unsigned long request, const char *name)
{
    uint64_t low = guest_memory_below_gap(&vm_memory);
    for (uint32_t slot = 0; slot < (vm_memory.size > low ? 2 : 1); slot++) {
        uint64_t offset = slot * low, size = slot ? vm_memory.size - low : low;
        uint64_t *log = dirty_log + bitmap_words(offset / GUEST_PAGE_SIZE);
        struct kvm_userspace_memory_region region = {
            slot, vm_is_logging ? KVM_MEM_LOG_DIRTY_PAGES : 0, slot * GUEST_GAP_END, size,
            (uintptr_t)vm_memory.host + offset};
        struct kvm_dirty_log get = {slot, .dirty_bitmap = log};
        struct kvm_clear_dirty_log clear = {slot, (uint32_t)(size / GUEST_PAGE_SIZE),
                                            .dirty_bitmap = log};
        void *argument = request == KVM_GET_DIRTY_LOG     ? (void *)&get
                         : request == KVM_CLEAR_DIRTY_LOG ? (void *)&clear
                                                          : (void *)&region;
        vm_call(vm_fd, request, (uintptr_t)argument, name);
    }
}
#define CALL_FOR_SLOTS(request) call_for_slots(request, #request)

void vm_create(int kvm)
{
    madvise(vm_memory.host, vm_memory.size, MADV_DONTDUMP);
    vm_kvm = kvm;
    vm_fd = VM_CALL(kvm, KVM_CREATE_VM, 0);

    /* Less of KVM for a guest to reach. A host that has no such switch refuses, which is fine. */
    struct kvm_enable_cap no_counters = {KVM_CAP_PMU_CAPABILITY, .args = {KVM_PMU_CAP_DISABLE}};
    try_call(vm_fd, KVM_ENABLE_CAP, (uintptr_t)&no_counters);

    /* Reading the log then leaves it as it is, and the pages in it writable. */
    struct kvm_enable_cap lasting_log = {KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2,
                                         .args = {KVM_DIRTY_LOG_MANUAL_PROTECT_ENABLE}};
    VM_CALL(vm_fd, KVM_ENABLE_CAP, &lasting_log);
    CALL_FOR_SLOTS(KVM_SET_USER_MEMORY_REGION);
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
    uint64_t pages = vm_memory.size / GUEST_PAGE_SIZE;
    if (vm_is_logging)
        CALL_FOR_SLOTS(KVM_GET_DIRTY_LOG);
    else
        report_unless(owned_collect(&vm_memory), "find the guest's changes");
    for (uint64_t i = 0; i < bitmap_words(pages); i++)
        if (dirty_log[i])
            vm_memory.dirty[i] |= dirty_log[i];
    return bitmap_count(vm_memory.dirty, 0, pages);
}

void vm_forget_dirty_pages(void)
{
    if (vm_is_logging) {
        CALL_FOR_SLOTS(KVM_GET_DIRTY_LOG);
        CALL_FOR_SLOTS(KVM_CLEAR_DIRTY_LOG);
    } else {
        vm_is_logging = true;
        CALL_FOR_SLOTS(KVM_SET_USER_MEMORY_REGION);
    }
    bitmap_fill(vm_memory.dirty, 0, vm_memory.size / GUEST_PAGE_SIZE, false);
}

void vm_part_state(int fd, const struct vm_part *part, void *value, struct device_state *state)
{
    if (!state->loading)
        vm_call(fd, part->get, (uintptr_t)value, part->name);
    device_state_bytes(state, value, part->size);
    if (!state->loading || state->failed || try_call(fd, part->set, (uintptr_t)value) == 0)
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
