/* The processor that the guest sees. Leaves are as in Intel's SDM, volume 2, and AMD's APM 3. */
#include "vmm/cpuid/cpuid.h"

#include "vmm/cpuid/cpuid_allowed.h"

#define LEAF_VENDOR 0x0
#define LEAF_FEATURES 0x1
#define LEAF_CACHES 0x4
#define LEAF_TOPOLOGY 0xb
#define LEAF_XSAVE 0xd
#define LEAF_SIZES 0x80000008

#define FEATURE_ECX_TSC_DEADLINE (1u << 24)
#define FEATURE_ECX_HYPERVISOR (1u << 31)
#define FEATURE_EDX_MANY_CORES (1u << 28)
#define TOPOLOGY_THREAD 1
#define TOPOLOGY_CORE 2
#define SUBLEAVES_MAX 32

/*
 * Keeps the bits that rules of these kinds name, and returns false if no rule names the entry. The
 * rules also say whether its index counts, or a forged entry could stand in for other subleaves.
 */
static bool keep_allowed(struct kvm_cpuid_entry2 *entry, unsigned kinds)
{
    struct kvm_cpuid_entry2 kept = {entry->function, entry->index};
    uint32_t subleaf = entry->index < SUBLEAVES_MAX ? 1u << entry->index : 0;
    bool is_named = false;
    for (const struct cpuid_rule *rule = cpuid_rules; rule < cpuid_rules + cpuid_rule_count;
         rule++) {
        bool has_index = rule->subleaves ? rule->subleaves & subleaf : entry->index == 0;
        if (rule->leaf != entry->function || !has_index || !(rule->kind & kinds))
            continue;
        is_named = true;
        kept.flags = rule->subleaves ? KVM_CPUID_FLAG_SIGNIFCANT_INDEX : 0;
        kept.eax |= entry->eax & rule->bits[CPUID_EAX];
        kept.ebx |= entry->ebx & rule->bits[CPUID_EBX];
        kept.ecx |= entry->ecx & rule->bits[CPUID_ECX];
        kept.edx |= entry->edx & rule->bits[CPUID_EDX];
    }
    *entry = kept;
    return is_named;
}

static void set_field(uint32_t *word, unsigned shift, unsigned width, uint32_t value)
{
    *word = (*word & ~(((1u << width) - 1) << shift)) | value << shift;
}

/* What the machine has, whatever the host's processor is. */
static void describe_machine(struct kvm_cpuid_entry2 *entry, unsigned cpu_count, unsigned id_bits)
{
    uint32_t last_id = (1u << id_bits) - 1;
    if (entry->function == LEAF_FEATURES) {
        set_field(&entry->ebx, 16, 8, last_id + 1);
        entry->ecx |= FEATURE_ECX_TSC_DEADLINE | FEATURE_ECX_HYPERVISOR;
        entry->edx |= FEATURE_EDX_MANY_CORES;
    } else if (entry->function == LEAF_CACHES) { /* the cores share the third level, and no other */
        set_field(&entry->eax, 14, 12, (entry->eax >> 5 & 7) >= 3 ? last_id : 0);
        set_field(&entry->eax, 26, 6, last_id);
    } else if (entry->function == LEAF_SIZES) {
        entry->ecx = id_bits << 12 | (cpu_count - 1);
    }
}

void cpuid_shape(struct cpuid *cpuid, unsigned cpu_count, bool is_restoring)
{
    unsigned kinds = CPUID_FACT | CPUID_FEATURE | (is_restoring ? CPUID_RETIRED : 0);
    unsigned id_bits = 0, kept = 0;
    while (1u << id_bits < cpu_count)
        id_bits++;
    for (uint32_t i = 0; i < cpuid->count && kept < CPUID_ENTRIES_MAX - 2; i++) {
        struct kvm_cpuid_entry2 entry = cpuid->entries[i];
        if (keep_allowed(&entry, kinds)) {
            describe_machine(&entry, cpu_count, id_bits);
            cpuid->entries[kept++] = entry;
        }
    }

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
    struct kvm_cpuid_entry2 had = find(saved, LEAF_VENDOR, 0), has = find(host, LEAF_VENDOR, 0);
    if (had.ebx != has.ebx || had.ecx != has.ecx || had.edx != has.edx)
        return "it was made on a CPU from another vendor";
    if ((uint8_t)find(saved, LEAF_SIZES, 0).eax > (uint8_t)find(host, LEAF_SIZES, 0).eax)
        return "it was made on a CPU with wider physical addresses than this one has";

    for (uint32_t i = 0; i < saved->count; i++) {
        had = saved->entries[i];
        has = find(host, had.function, had.index);
        keep_allowed(&had, CPUID_FEATURE | CPUID_RETIRED);
        if ((had.eax & ~has.eax) || (had.ebx & ~has.ebx) || (had.ecx & ~has.ecx) ||
            (had.edx & ~has.edx))
            return "it was made on a CPU with features that this one lacks";
    }
    return NULL;
}
