/* The processor that the guest sees. Leaves are as in Intel's SDM, volume 2, and AMD's APM 3. */
#include "vmm/cpuid.h"

#include <asm/kvm_para.h>
#include <stdbool.h>
#include <stddef.h>

#define LEAF_VENDOR 0x0
#define LEAF_FEATURES 0x1
#define LEAF_CACHES 0x4
#define LEAF_MORE_FEATURES 0x7
#define LEAF_COUNTERS 0xa
#define LEAF_TOPOLOGY 0xb
#define LEAF_XSAVE 0xd
#define LEAF_TOPOLOGY_2 0x1f
#define LEAF_EXTENDED_FEATURES 0x80000001
#define LEAF_POWER 0x80000007
#define LEAF_SIZES 0x80000008
#define LEAF_SVM 0x8000000a
#define LEAF_AMD_CACHES 0x8000001d
#define LEAF_AMD_TOPOLOGY 0x8000001e
#define LEAF_AMD_FEATURES 0x80000021
#define LEAF_AMD_COUNTERS 0x80000022

#define FEATURE_ECX_VMX (1u << 5)
#define FEATURE_ECX_COUNTERS (1u << 15)
#define FEATURE_ECX_TSC_DEADLINE (1u << 24)
#define FEATURE_ECX_HYPERVISOR (1u << 31)
#define FEATURE_EDX_MANY_CORES (1u << 28)
#define EXTENDED_ECX_SVM (1u << 2)
#define EXTENDED_ECX_TOPOLOGY (1u << 22)
#define EXTENDED_ECX_COUNTERS (1u << 23)
#define TOPOLOGY_THREAD 1
#define TOPOLOGY_CORE 2

/* Not asynchronous page faults: a fault that is pending in a snapshot would never complete. */
#define PARAVIRTUAL_FEATURES                                                                       \
    (1u << KVM_FEATURE_CLOCKSOURCE | 1u << KVM_FEATURE_CLOCKSOURCE2 |                              \
     1u << KVM_FEATURE_CLOCKSOURCE_STABLE_BIT | 1u << KVM_FEATURE_NOP_IO_DELAY |                   \
     1u << KVM_FEATURE_PV_EOI | 1u << KVM_FEATURE_PV_UNHALT | 1u << KVM_FEATURE_PV_SEND_IPI)

static void set_field(uint32_t *word, unsigned shift, unsigned width, uint32_t value)
{
    *word = (*word & ~(((1u << width) - 1) << shift)) | value << shift;
}

/* False for a leaf that the guest does not get. */
static bool shape_entry(struct kvm_cpuid_entry2 *entry, unsigned cpu_count, unsigned id_bits)
{
    uint32_t last_id = (1u << id_bits) - 1;
    switch (entry->function) {
    case LEAF_FEATURES:
        set_field(&entry->ebx, 16, 8, last_id + 1);
        entry->ecx &= ~(FEATURE_ECX_VMX | FEATURE_ECX_COUNTERS);
        entry->ecx |= FEATURE_ECX_TSC_DEADLINE | FEATURE_ECX_HYPERVISOR;
        entry->edx |= FEATURE_EDX_MANY_CORES;
        return true;
    case LEAF_CACHES: /* the cores share the third level, and no other */
        set_field(&entry->eax, 14, 12, (entry->eax >> 5 & 7) >= 3 ? last_id : 0);
        set_field(&entry->eax, 26, 6, last_id);
        return true;
    case KVM_CPUID_FEATURES:
        entry->eax &= PARAVIRTUAL_FEATURES;
        return true;
    case LEAF_EXTENDED_FEATURES:
        entry->ecx &= ~(EXTENDED_ECX_SVM | EXTENDED_ECX_TOPOLOGY | EXTENDED_ECX_COUNTERS);
        return true;
    case LEAF_SIZES:
        entry->ecx = id_bits << 12 | (cpu_count - 1);
        return true;
    case LEAF_POWER: /* without an invariant TSC, Linux keeps time by KVM's clock, which is saved */
    case LEAF_COUNTERS:
    case LEAF_TOPOLOGY:
    case LEAF_TOPOLOGY_2:
    case LEAF_SVM:
    case LEAF_AMD_CACHES:
    case LEAF_AMD_TOPOLOGY:
    case LEAF_AMD_COUNTERS:
        return false;
    default:
        return true;
    }
}

void cpuid_shape(struct cpuid *cpuid, unsigned cpu_count)
{
    unsigned id_bits = 0, kept = 0;
    while (1u << id_bits < cpu_count)
        id_bits++;
    for (uint32_t i = 0; i < cpuid->count; i++)
        if (shape_entry(&cpuid->entries[i], cpu_count, id_bits) && kept < CPUID_ENTRIES_MAX - 2)
            cpuid->entries[kept++] = cpuid->entries[i];

    uint32_t indexed = KVM_CPUID_FLAG_SIGNIFCANT_INDEX;
    cpuid->entries[kept++] =
        (struct kvm_cpuid_entry2){LEAF_TOPOLOGY, 0, indexed, 0, 1, TOPOLOGY_THREAD << 8};
    cpuid->entries[kept++] = (struct kvm_cpuid_entry2){
        LEAF_TOPOLOGY, 1, indexed, id_bits, cpu_count, TOPOLOGY_CORE << 8 | 1};
    cpuid->count = kept;
}

void cpuid_set_apic_id(struct cpuid *cpuid, unsigned id)
{
    for (uint32_t i = 0; i < cpuid->count; i++) {
        if (cpuid->entries[i].function == LEAF_FEATURES)
            set_field(&cpuid->entries[i].ebx, 24, 8, id);
        if (cpuid->entries[i].function == LEAF_TOPOLOGY)
            cpuid->entries[i].edx = id;
    }
}

static struct kvm_cpuid_entry2 find(const struct cpuid *cpuid, uint32_t leaf, uint32_t index)
{
    for (uint32_t i = 0; i < cpuid->count; i++)
        if (cpuid->entries[i].function == leaf && cpuid->entries[i].index == index)
            return cpuid->entries[i];
    return (struct kvm_cpuid_entry2){0};
}

uint64_t cpuid_vector_features(const struct cpuid *cpuid)
{
    return find(cpuid, LEAF_XSAVE, 0).eax;
}

const char *cpuid_find_missing(const struct cpuid *saved, const struct cpuid *host)
{
    /* The registers that hold nothing but feature bits. */
    static const struct kvm_cpuid_entry2 masks[] = {
        {LEAF_FEATURES, 0, .ecx = ~0u, .edx = ~0u},
        {LEAF_MORE_FEATURES, 0, .ebx = ~0u, .ecx = ~0u, .edx = ~0u},
        {LEAF_MORE_FEATURES, 1, .eax = ~0u, .edx = ~0u},
        {LEAF_MORE_FEATURES, 2, .edx = ~0u},
        {LEAF_XSAVE, 0, .eax = ~0u, .edx = ~0u},
        {LEAF_XSAVE, 1, .eax = ~0u, .ecx = ~0u},
        {KVM_CPUID_FEATURES, 0, .eax = ~0u},
        {LEAF_EXTENDED_FEATURES, 0, .ecx = ~0u, .edx = ~0u},
        {LEAF_SIZES, 0, .ebx = ~0u},
        {LEAF_AMD_FEATURES, 0, .eax = ~0u},
    };
    struct kvm_cpuid_entry2 had = find(saved, LEAF_VENDOR, 0), has = find(host, LEAF_VENDOR, 0);
    if (had.ebx != has.ebx || had.ecx != has.ecx || had.edx != has.edx)
        return "it was made on a CPU from another vendor";
    if ((uint8_t)find(saved, LEAF_SIZES, 0).eax > (uint8_t)find(host, LEAF_SIZES, 0).eax)
        return "it was made on a CPU with wider physical addresses than this one has";

    for (size_t i = 0; i < sizeof(masks) / sizeof(*masks); i++) {
        const struct kvm_cpuid_entry2 *mask = &masks[i];
        had = find(saved, mask->function, mask->index);
        has = find(host, mask->function, mask->index);
        if ((had.eax & ~has.eax & mask->eax) || (had.ebx & ~has.ebx & mask->ebx) ||
            (had.ecx & ~has.ecx & mask->ecx) || (had.edx & ~has.edx & mask->edx))
            return "it was made on a CPU with features that this one lacks";
    }
    return NULL;
}
