/* A vCPU's model-specific registers. Numbers are as in Intel's SDM, volume 4. */
#include "vmm/msr.h"

#include <asm/kvm_para.h>

#include "vmm/report.h"
#include "vmm/vm.h"

#define MSR_TSC 0x10
#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEFAULT 0x2ff
#define MSR_TSC_DEADLINE 0x6e0
#define MISC_FAST_STRINGS 1
#define MTRR_ENABLED_WRITE_BACK 0x806

#define TSC_NEVER_REACHED (1ULL << 62)

#define MSRS_MAX 255 /* what KVM takes in one call */
#define LISTED_MAX 1024

struct range {
    uint32_t first, last;
    bool is_unlisted;
};

/*
 * The registers that a snapshot holds, where KVM has them. Any other belongs to a feature that
 * cpuid_allowed.c leaves out, and is neither saved nor restored, even if a snapshot names it.
 */
static const struct range allowed[] = {
    {MSR_TSC, MSR_TSC},
    {MSR_KVM_WALL_CLOCK, MSR_KVM_SYSTEM_TIME},
    {0x3a, 0x3b},   /* FEATURE_CONTROL, TSC_ADJUST */
    {0x48, 0x48},   /* SPEC_CTRL */
    {0x8b, 0x8b},   /* the microcode's revision */
    {0xce, 0xce},   /* PLATFORM_INFO */
    {0xe1, 0xe1},   /* UMWAIT_CONTROL */
    {0x10a, 0x10a}, /* ARCH_CAPABILITIES */
    {0x122, 0x122}, /* TSX_CTRL */
    {0x140, 0x140}, /* MISC_FEATURES_ENABLES */
    {0x174, 0x176}, /* SYSENTER */
    {0x17a, 0x17b}, /* MCG_STATUS, MCG_CTL */
    {MSR_MISC_ENABLE, MSR_MISC_ENABLE},
    {0x1d9, 0x1d9}, /* DEBUGCTL */
    {0x1fc, 0x1fc}, /* POWER_CTL */
    {0x277, 0x277}, /* PAT */
    {MSR_TSC_DEADLINE, MSR_TSC_DEADLINE},
    {0xda0, 0xda0}, /* XSS */
    {MSR_KVM_WALL_CLOCK_NEW, MSR_KVM_SYSTEM_TIME_NEW},
    {MSR_KVM_PV_EOI_EN, MSR_KVM_PV_EOI_EN},
    {0xc0000081, 0xc0000084}, /* SYSCALL */
    {0xc0000102, 0xc0000103}, /* KERNEL_GS_BASE, TSC_AUX */
    {0xc0010015, 0xc0010015}, /* AMD's HWCR */
    {0xc001011f, 0xc001011f}, /* AMD's VIRT_SPEC_CTRL */

    /* Those of retired features. */
    {0x1c4, 0x1c5}, /* XFD */
    {0x6a0, 0x6a8}, /* CET */
    {0xd90, 0xd90}, /* MPX */

    /* The memory type ranges, which every KVM has and none lists. */
    {0x200, 0x20f, .is_unlisted = true},
    {0x250, 0x250, .is_unlisted = true},
    {0x258, 0x259, .is_unlisted = true},
    {0x268, 0x26f, .is_unlisted = true},
    {MSR_MTRR_DEFAULT, MSR_MTRR_DEFAULT, .is_unlisted = true},
};
#define ALLOWED_END (allowed + sizeof(allowed) / sizeof(*allowed))

static bool is_allowed(uint32_t index)
{
    for (const struct range *range = allowed; range < ALLOWED_END; range++)
        if (index >= range->first && index <= range->last)
            return true;
    return false;
}

/* Laid out like struct kvm_msrs. */
struct msrs {
    uint32_t count, padding;
    struct kvm_msr_entry entries[MSRS_MAX];
};

static uint32_t saved_indexes[MSRS_MAX], saved_count;

static void add_index(uint32_t index)
{
    if (saved_count == MSRS_MAX)
        report_fatal(CONTROL_FAILED, 0, "KVM lists more model-specific registers than it takes");
    saved_indexes[saved_count++] = index;
}

void msr_init(void)
{
    struct {
        uint32_t count, indexes[LISTED_MAX];
    } list = {LISTED_MAX};
    VM_CALL(vm_kvm, KVM_GET_MSR_INDEX_LIST, &list);

    saved_count = 0;
    add_index(MSR_TSC); /* first, since the deadline is measured against it */
    for (const uint32_t *index = list.indexes; index < list.indexes + list.count; index++)
        if (*index != MSR_TSC && *index != MSR_TSC_DEADLINE && is_allowed(*index))
            add_index(*index);
    for (const struct range *range = allowed; range < ALLOWED_END; range++)
        for (uint32_t index = range->first; range->is_unlisted && index <= range->last; index++)
            add_index(index);
    add_index(MSR_TSC_DEADLINE);
}

void msr_boot(int vcpu)
{
    struct msrs msrs = {2, .entries = {{MSR_MISC_ENABLE}, {MSR_MTRR_DEFAULT}}};
    VM_CALL(vcpu, KVM_GET_MSRS, &msrs);
    msrs.entries[0].data |= MISC_FAST_STRINGS;
    msrs.entries[1].data = MTRR_ENABLED_WRITE_BACK;
    VM_CALL(vcpu, KVM_SET_MSRS, &msrs);
}

void msr_forget_tsc(int vcpu)
{
    VM_CALL(vcpu, KVM_SET_MSRS, (&(struct msrs){1, .entries = {{MSR_TSC, 0, TSC_NEVER_REACHED}}}));
}

/* KVM stops at a register that this vCPU does not have. Returns it, and takes it off the list. */
static struct kvm_msr_entry remove_entry(struct msrs *msrs, uint32_t index)
{
    struct kvm_msr_entry entry = msrs->entries[index];
    memmove(&msrs->entries[index], &msrs->entries[index + 1],
            (--msrs->count - index) * sizeof(entry));
    return entry;
}

static void get_all(int vcpu, struct msrs *msrs)
{
    msrs->count = saved_count;
    for (uint32_t i = 0; i < saved_count; i++)
        msrs->entries[i] = (struct kvm_msr_entry){saved_indexes[i]};
    for (uint32_t done; (done = (uint32_t)VM_CALL(vcpu, KVM_GET_MSRS, msrs)) < msrs->count;)
        remove_entry(msrs, done);

    /* Zero may mean that the timer has just fired and KVM has yet to deliver it. So fire again. */
    struct kvm_msr_entry *last = &msrs->entries[msrs->count > 0 ? msrs->count - 1 : 0];
    if (last->index == MSR_TSC_DEADLINE && last->data == 0)
        last->data = msrs->entries[0].data;
}

/* KVM may refuse the very value that it gives a new vCPU. */
static bool has_value(int vcpu, struct kvm_msr_entry wanted)
{
    struct msrs msrs = {1, .entries = {{wanted.index}}};
    return VM_CALL(vcpu, KVM_GET_MSRS, &msrs) == 1 && msrs.entries[0].data == wanted.data;
}

static void set_all(int vcpu, struct msrs *msrs)
{
    for (uint32_t i = msrs->count; i-- > 0;)
        if (!is_allowed(msrs->entries[i].index))
            remove_entry(msrs, i);
    for (uint32_t done; (done = (uint32_t)VM_CALL(vcpu, KVM_SET_MSRS, msrs)) < msrs->count;) {
        struct kvm_msr_entry refused = remove_entry(msrs, done);
        if (refused.data != 0 && !has_value(vcpu, refused))
            report_fatal(CONTROL_INCOMPATIBLE, 0,
                         "this CPU refuses its model-specific register %#x", refused.index);
    }
}

void msr_state(int vcpu, struct device_state *state)
{
    struct msrs msrs = {0};
    if (!state->loading)
        get_all(vcpu, &msrs);
    DEVICE_STATE(state, msrs.count);
    state->failed |= msrs.count > MSRS_MAX;
    device_state_bytes(state, msrs.entries, msrs.count * sizeof(*msrs.entries));
    if (state->loading && !state->failed)
        set_all(vcpu, &msrs);
}
