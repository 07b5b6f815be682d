/* The vCPUs' registers: what they hold at boot, and their saved state. */
#include "vmm/cpu.h"

#include <asm/processor-flags.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "common/wire/layout.h"
#include "vmm/cpuid/cpuid.h"
#include "vmm/msr.h"
#include "vmm/report.h"
#include "vmm/vm.h"

/* The Linux boot protocol demands these selectors; PVH takes any. */
#define CODE_SELECTOR 0x10
#define DATA_SELECTOR 0x18
#define SEGMENT_CODE 0xb /* types, in Intel's SDM, volume 3, sections 3.4.5.1 and 3.5 */
#define SEGMENT_DATA 0x3
#define SEGMENT_TASK 0xb
#define TASK_LIMIT 0x67
#define FLAT_DESCRIPTOR(type) (0x00cf90000000ffffULL | (uint64_t)(type) << 40)

#define XSAVE_SIZE_MAX (32 << 10)
#define XSAVE_IN_USE (512 / sizeof(uint64_t)) /* XSTATE_BV; SDM, volume 1, 13.4.2 */
#define XSAVE_X87_AND_SSE 3

/*
 * On a host that cannot scale its TSC. Time comes from KVM's clock, so a rate that is this far off
 * only makes timers less exact.
 */
#define TSC_TOLERANCE_PERCENT 5

static int vcpus[CONTROL_CPUS_MAX];
static unsigned vcpu_count;
static struct cpuid guest_cpuid;
static uint32_t tsc_khz, xsave_size;
static bool has_model; /* a snapshot's */

const int *cpu_create(unsigned count)
{
    vcpu_count = count;
    has_model = false;
    /* Or a guest could use the paravirtual features that its CPUID hides. */
    struct kvm_enable_cap enforce = {KVM_CAP_ENFORCE_PV_FEATURE_CPUID, .args = {true}};
    for (unsigned i = 0; i < count; i++) {
        vcpus[i] = VM_CALL(vm_fd, KVM_CREATE_VCPU, i);
        VM_CALL(vcpus[i], KVM_ENABLE_CAP, &enforce);
    }

    guest_cpuid.count = CPUID_ENTRIES_MAX;
    VM_CALL(vm_kvm, KVM_GET_SUPPORTED_CPUID, &guest_cpuid);
    msr_init();
    tsc_khz = (uint32_t)VM_CALL(vcpus[0], KVM_GET_TSC_KHZ, 0);
    xsave_size = (uint32_t)VM_CALL(vm_fd, KVM_CHECK_EXTENSION, KVM_CAP_XSAVE2);
    if (xsave_size > XSAVE_SIZE_MAX)
        report_fatal(CONTROL_FAILED, 0, "this CPU has %u bytes of vector state", xsave_size);
    return vcpus;
}

static void set_cpuid(unsigned index)
{
    cpuid_set_apic_id(&guest_cpuid, index);
    VM_CALL(vcpus[index], KVM_SET_CPUID2, &guest_cpuid);
}

static struct kvm_segment flat_segment(uint16_t selector, uint8_t type)
{
    return (struct kvm_segment){0,       UINT32_MAX, selector, type, .present = 1,
                                .db = 1, .s = 1,     .g = 1};
}

void cpu_boot(uint32_t entry)
{
    cpuid_shape(&guest_cpuid, vcpu_count, false);
    /* What a kernel will set anyway. Under QEMU, KVM does not see that, and would drop AVX. */
    struct kvm_xcrs enabled = {1, .xcrs = {{.value = cpuid_vector_features(&guest_cpuid)}}};
    for (unsigned i = 0; i < vcpu_count; i++) {
        set_cpuid(i);
        msr_boot(vcpus[i]);
        ioctl(vcpus[i], KVM_SET_XCRS, &enabled);
    }

    uint64_t table[] = {
        [CODE_SELECTOR / 8] = FLAT_DESCRIPTOR(SEGMENT_CODE),
        [DATA_SELECTOR / 8] = FLAT_DESCRIPTOR(SEGMENT_DATA),
    };
    memcpy(guest_memory_pointer(&vm_memory, LAYOUT_GDT, sizeof(table), GUEST_WRITE), table,
           sizeof(table));

    struct kvm_sregs special;
    VM_CALL(vcpus[0], KVM_GET_SREGS, &special);
    special.gdt = (struct kvm_dtable){LAYOUT_GDT, sizeof(table) - 1};
    special.cs = flat_segment(CODE_SELECTOR, SEGMENT_CODE);
    special.ds = special.es = special.fs = special.gs = special.ss =
        flat_segment(DATA_SELECTOR, SEGMENT_DATA);
    special.tr = (struct kvm_segment){0, TASK_LIMIT, 0, SEGMENT_TASK, .present = 1};
    special.cr0 = X86_CR0_PE | X86_CR0_ET;
    VM_CALL(vcpus[0], KVM_SET_SREGS, &special);

    struct kvm_regs general = {
        .rip = entry,
        .rflags = X86_EFLAGS_FIXED,
        .rbx = LAYOUT_BOOT_INFO, /* for PVH */
        .rsi = LAYOUT_BOOT_INFO, /* for a bzImage */
    };
    VM_CALL(vcpus[0], KVM_SET_REGS, &general);
}

static void keep_tsc_rate(uint32_t host_khz)
{
    if (tsc_khz == host_khz)
        return;
    bool can_scale = VM_CALL(vm_fd, KVM_CHECK_EXTENSION, KVM_CAP_TSC_CONTROL);
    bool is_near = labs((long)tsc_khz - host_khz) * 100 <= (long)host_khz * TSC_TOLERANCE_PERCENT;
    for (unsigned i = 0; i < vcpu_count; i++)
        if (can_scale ? ioctl(vcpus[i], KVM_SET_TSC_KHZ, (unsigned long)tsc_khz) < 0 : !is_near)
            report_fatal(CONTROL_INCOMPATIBLE, 0,
                         "it was made on a CPU that counts time at %u MHz, and this one is fixed "
                         "at %u",
                         tsc_khz / 1000, host_khz / 1000);
}

/* The guest goes on seeing the processor that it booted on, which this one must measure up to. */
static void take_model(struct cpuid *saved, uint32_t host_khz)
{
    cpuid_shape(saved, vcpu_count, true);
    cpuid_shape(&guest_cpuid, vcpu_count, true);
    const char *missing = cpuid_find_missing(saved, &guest_cpuid);
    if (missing)
        report_fatal(CONTROL_INCOMPATIBLE, 0, "%s", missing);
    guest_cpuid.count = saved->count;
    memcpy(guest_cpuid.entries, saved->entries, saved->count * sizeof(*saved->entries));
    for (unsigned i = 0; i < vcpu_count; i++)
        set_cpuid(i);
    keep_tsc_rate(host_khz);
    has_model = true;
}

static void model_state(struct device_state *state)
{
    static struct cpuid loaded;
    struct cpuid *saved = state->loading ? &loaded : &guest_cpuid;
    uint32_t host_khz = tsc_khz;
    DEVICE_STATE(state, tsc_khz);
    DEVICE_STATE(state, saved->count);
    state->failed |= saved->count > CPUID_ENTRIES_MAX;
    device_state_bytes(state, saved->entries, saved->count * sizeof(*saved->entries));
    if (!state->loading || state->failed)
        return;
    if (!has_model) /* KVM lets a vCPU that has run keep only the one that it has */
        take_model(saved, host_khz);
    msr_forget_tsc(vcpus[0]);
}

static void vector_state(int vcpu, struct device_state *state)
{
    static uint64_t area[XSAVE_SIZE_MAX / sizeof(uint64_t)];
    uint32_t size = xsave_size ? xsave_size : sizeof(struct kvm_xsave);
    DEVICE_STATE(state, size);
    state->failed |= size > sizeof(area);
    struct vm_part part = {xsave_size ? KVM_GET_XSAVE2 : KVM_GET_XSAVE, KVM_SET_XSAVE, size,
                           "vector registers"};
    vm_part_state(vcpu, &part, area, state);
    /* For an area that marks neither as in use, Linux would keep the MXCSR from before a reset. */
    if (state->loading && !state->failed && !(area[XSAVE_IN_USE] & XSAVE_X87_AND_SSE)) {
        area[XSAVE_IN_USE] |= XSAVE_X87_AND_SSE;
        VM_CALL(vcpu, KVM_SET_XSAVE, area);
    }
}

#define PART(name, type, words)                                                                    \
    {                                                                                              \
        KVM_GET_##name, KVM_SET_##name, sizeof(struct type), words                                 \
    }

static void vcpu_state(int vcpu, struct device_state *state)
{
    /*
     * Reading the run state settles pending start-up signals, so it is first. Setting the special
     * registers resets the local APIC, and setting the general ones clears pending events.
     */
    static const struct vm_part parts[] = {
        PART(MP_STATE, kvm_mp_state, "run state"),
        PART(REGS, kvm_regs, "general registers"),
        PART(SREGS, kvm_sregs, "special registers"),
        PART(XCRS, kvm_xcrs, "extended control registers"),
        PART(DEBUGREGS, kvm_debugregs, "debug registers"),
        PART(LAPIC, kvm_lapic_state, "local APIC"),
    };
    static const struct vm_part events = PART(VCPU_EVENTS, kvm_vcpu_events, "pending events");

    bool has_xsave = cpuid_vector_features(&guest_cpuid) != 0;
    for (const struct vm_part *part = parts; part < parts + sizeof(parts) / sizeof(*parts);
         part++) {
        struct kvm_lapic_state largest = {0};
        if (part->set == KVM_SET_XCRS && !has_xsave) /* KVM would not take even an empty list */
            device_state_bytes(state, &largest, part->size);
        else
            vm_part_state(vcpu, part, &largest, state);
    }
    vector_state(vcpu, state);
    msr_state(vcpu, state);
    vm_part_state(vcpu, &events, &(struct kvm_vcpu_events){0}, state);
}

/* KVM has no call for this, but does it whenever it is given another page table. */
void cpu_flush_translations(void)
{
    for (unsigned i = 0; i < vcpu_count; i++) {
        struct kvm_sregs special;
        VM_CALL(vcpus[i], KVM_GET_SREGS, &special);
        special.cr3 ^= GUEST_PAGE_SIZE;
        VM_CALL(vcpus[i], KVM_SET_SREGS, &special);
    }
}

void cpu_state(struct device_state *state)
{
    model_state(state);
    for (unsigned i = 0; i < vcpu_count; i++)
        vcpu_state(vcpus[i], state);
}
