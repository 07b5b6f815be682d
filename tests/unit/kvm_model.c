/* A model of KVM. Each rule names the function in Linux's arch/x86/kvm that has it. */
#include "tests/unit/kvm_model.h"

#include <asm/kvm_para.h>
#include <cpuid.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/unit/rig.h"

#define MSR_TSC 0x10
#define MSR_PERF_CAPABILITIES 0x345
#define MSR_FIRST_CET 0x6a0
#define MSR_LAST_CET 0x6a8
#define XCR0_MPX 0x18
#define XCR0_AVX_512 0xe0
#define XCR0_TILE_DATA 0x40000
#define XCR0_TILES 0x60000
#define ALL_PARAVIRTUAL_FEATURES 0x1007efb

struct model model;

/* On every host of processors.c. */
static const struct model_msr common_msrs[] = {
    {MSR_TSC},
    {0x11},
    {0x12},
    {0x34},
    {0x3b},
    {0x48},
    {0x9e, 0x30000},
    {0xce, 0x80000000},
    {0x140},
    {0x174},
    {0x175},
    {0x176},
    {0x1a0, 1},
    {0x1fc},
    {0x277, 0x7040600070406},
    {0x6e0},
    {0x4b564d00},
    {0x4b564d01},
    {0x4b564d02},
    {0x4b564d03},
    {0x4b564d04},
    {0x4b564d05, 1},
    {0x4b564d06},
    {0x4b564d07},
    {0xc0000081},
    {0xc0000082},
    {0xc0000083},
    {0xc0000084},
    {0xc0000102},
    {0xc0000103},
    {0xc0010015},
};

struct kvm_cpuid_entry2 *model_leaf(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
    for (uint32_t i = 0; i < cpuid->count; i++) {
        struct kvm_cpuid_entry2 *entry = &cpuid->entries[i];
        bool ignores_index = !(entry->flags & KVM_CPUID_FLAG_SIGNIFCANT_INDEX);
        if (entry->function == leaf && (ignores_index || entry->index == subleaf))
            return entry;
    }
    return NULL;
}

struct model_msr *model_msr(uint32_t index)
{
    for (uint32_t i = 0; i < model.msr_count; i++)
        if (model.msrs[i].index == index)
            return &model.msrs[i];
    return NULL;
}

static void add_leaf(uint32_t leaf, uint32_t subleaf, uint32_t eax, uint32_t ebx, uint32_t ecx,
                     uint32_t edx)
{
    uint32_t flags = leaf == 7 || leaf == 0xd ? KVM_CPUID_FLAG_SIGNIFCANT_INDEX : 0;
    model.supported.entries[model.supported.count++] =
        (struct kvm_cpuid_entry2){leaf, subleaf, flags, eax, ebx, ecx, edx};
}

static void describe_leaves(const struct processor *host)
{
    if (host->vendor == INTEL)
        add_leaf(0, 0, 0x24, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx);
    else
        add_leaf(0, 0, 0x10, signature_AMD_ebx, signature_AMD_ecx, signature_AMD_edx);
    add_leaf(KVM_CPUID_FEATURES, 0, ALL_PARAVIRTUAL_FEATURES, 0, 0, 0);
    for (size_t i = 0; host->leaves[i].leaf; i++)
        add_leaf(host->leaves[i].leaf, host->leaves[i].subleaf, host->leaves[i].eax,
                 host->leaves[i].ebx, host->leaves[i].ecx, host->leaves[i].edx);

    /* kvm_get_filtered_xcr0: for a process that has not asked for AMX, only half went at first. */
    struct kvm_cpuid_entry2 *xsave = model_leaf(&model.supported, 0xd, 0);
    xsave->eax &= host->kernel < LINUX(6, 4) ? ~XCR0_TILE_DATA : ~XCR0_TILES;
    uint32_t parts = xsave->eax | model_leaf(&model.supported, 0xd, 1)->ecx;
    for (uint32_t part = 2; part < 32; part++)
        if (parts >> part & 1)
            add_leaf(0xd, part, 64, 0, 0, 0);
}

void model_start(const struct processor *host)
{
    model = (struct model){host, .tsc_khz = 2500000, .can_scale_tsc = true};
    describe_leaves(host);
    for (size_t i = 0; i < COUNT(common_msrs); i++)
        model.msrs[model.msr_count++] = common_msrs[i];
    for (size_t i = 0; host->msrs[i].index; i++)
        model.msrs[model.msr_count++] = host->msrs[i];
    /* kvm_arch_vcpu_create: with a PMU on the host, it offers full-width counters. */
    if (host->vendor == INTEL)
        model.msrs[model.msr_count++] = (struct model_msr){MSR_PERF_CAPABILITIES, 0x2000};
}

static bool is_all_or_none(uint64_t value, uint64_t bits)
{
    return (value & bits) == 0 || (value & bits) == bits;
}

/* __kvm_set_xcr */
bool model_takes_xcr0(uint64_t xcr0)
{
    return (xcr0 & 1) && !(xcr0 & ~(uint64_t)model_leaf(&model.cpuid, 0xd, 0)->eax) &&
           is_all_or_none(xcr0, XCR0_MPX) && is_all_or_none(xcr0, XCR0_AVX_512) &&
           is_all_or_none(xcr0, XCR0_TILES);
}

/* guest_pv_has, for those MSRs whose features no guest gets. */
static bool is_hidden(uint32_t index)
{
    return model.enforces_paravirtual && index >= MSR_KVM_ASYNC_PF_EN &&
           index <= MSR_KVM_ASYNC_PF_ACK && index != MSR_KVM_PV_EOI_EN;
}

static bool set_msr(struct model_msr *msr, uint64_t value)
{
    if (msr->index == model.refused_msr)
        return false;
    /* vmx_set_msr: a guest without a PMU has no such capability, not even the preset one. */
    if (msr->index == MSR_PERF_CAPABILITIES && value != 0)
        return false;
    /* kvm_set_msr_common */
    if (msr->index >= MSR_FIRST_CET && msr->index <= MSR_LAST_CET && value != 0 &&
        !(model_leaf(&model.cpuid, 7, 0)->ecx & bit_SHSTK))
        return false;
    /* kvm_synchronize_tsc: it takes a value this near the last as a wish to change nothing. */
    uint64_t distance = value > msr->value ? value - msr->value : msr->value - value;
    if (msr->index != MSR_TSC || model.host->kernel >= LINUX(6, 7) ||
        distance >= model.tsc_khz * 1000ULL)
        msr->value = value;
    return true;
}

/* Returns how many came before the first that was refused. */
static int access_msrs(struct kvm_msrs *list, bool is_write)
{
    uint32_t done = 0;
    for (; done < list->nmsrs; done++) {
        struct kvm_msr_entry *entry = &list->entries[done];
        struct model_msr *msr = model_msr(entry->index);
        if (!msr || is_hidden(entry->index) || (is_write && !set_msr(msr, entry->data)))
            break;
        entry->data = is_write ? entry->data : msr->value;
    }
    return (int)done;
}

static int refuse_unless(bool is_valid)
{
    errno = EINVAL;
    return is_valid ? 0 : -1;
}

int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
    (void)fd;
    struct kvm_msr_list *list = argument;
    switch (request) {
    case KVM_GET_SUPPORTED_CPUID:
        *(struct cpuid *)argument = model.supported;
        return 0;
    case KVM_SET_CPUID2:
        model.cpuid = *(struct cpuid *)argument;
        return 0;
    case KVM_ENABLE_CAP:
        model.enforces_paravirtual |=
            ((struct kvm_enable_cap *)argument)->cap == KVM_CAP_ENFORCE_PV_FEATURE_CPUID;
        return 0;
    case KVM_CHECK_EXTENSION:
        return (uintptr_t)argument == KVM_CAP_TSC_CONTROL && model.can_scale_tsc;
    case KVM_GET_TSC_KHZ:
        return (int)model.tsc_khz;
    case KVM_SET_TSC_KHZ:
        model.tsc_khz = model.can_scale_tsc ? (uint32_t)(uintptr_t)argument : model.tsc_khz;
        return refuse_unless(model.can_scale_tsc);
    case KVM_GET_MSR_INDEX_LIST:
        for (list->nmsrs = 0; list->nmsrs < model.msr_count; list->nmsrs++)
            list->indices[list->nmsrs] = model.msrs[list->nmsrs].index;
        return 0;
    case KVM_GET_MSRS:
    case KVM_SET_MSRS:
        return access_msrs(argument, request == KVM_SET_MSRS);
    default: /* registers that the model does not keep */
        return 0;
    }
}

/* The monitor makes some ioctls in this way, to pass its keys along. */
long __wrap_syscall(long number, int fd, unsigned long request, void *argument);
long __wrap_syscall(long number, int fd, unsigned long request, void *argument)
{
    assert_int_equal(number, SYS_ioctl);
    return __wrap_ioctl(fd, request, argument);
}
