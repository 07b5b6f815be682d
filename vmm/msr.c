/* A vCPU's model-specific registers. Numbers are as in Intel's SDM, volume 4. */
#include "vmm/msr.h"

#include "vmm/report.h"
#include "vmm/vm.h"

#define MSR_TSC 0x10
#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEFAULT 0x2ff
#define MSR_TSC_DEADLINE 0x6e0
#define MISC_FAST_STRINGS 1
#define MTRR_ENABLED_WRITE_BACK 0x806

#define MSRS_MAX 255 /* what KVM takes in one call */
#define LISTED_MAX 1024

struct range {
    uint32_t first, last;
};

/* KVM keeps the memory type ranges, but does not list them. */
static const struct range unlisted[] = {
    {0x200, 0x20f},
    {0x250, 0x250},
    {0x258, 0x259},
    {0x268, 0x26f},
    {MSR_MTRR_DEFAULT, MSR_MTRR_DEFAULT},
};

/* Those of nested VMX and of Hyper-V, which no guest gets. */
static bool is_withheld(uint32_t index)
{
    return (index >= 0x480 && index <= 0x49f) || (index >= 0x40000000 && index <= 0x400001ff);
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

    add_index(MSR_TSC); /* first, since the deadline is measured against it */
    for (const uint32_t *index = list.indexes; index < list.indexes + list.count; index++)
        if (*index != MSR_TSC && *index != MSR_TSC_DEADLINE && !is_withheld(*index))
            add_index(*index);
    for (size_t i = 0; i < sizeof(unlisted) / sizeof(*unlisted); i++)
        for (uint32_t index = unlisted[i].first; index <= unlisted[i].last; index++)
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

static void set_all(int vcpu, struct msrs *msrs)
{
    for (uint32_t done; (done = (uint32_t)VM_CALL(vcpu, KVM_SET_MSRS, msrs)) < msrs->count;) {
        struct kvm_msr_entry refused = remove_entry(msrs, done);
        if (refused.data != 0)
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
    for (uint32_t i = 0; !state->failed && i < msrs.count; i++)
        state->failed = is_withheld(msrs.entries[i].index);
    if (state->loading && !state->failed)
        set_all(vcpu, &msrs);
}
