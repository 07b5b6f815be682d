/* Stands in for KVM's ioctls on one vCPU of a given host, with those rules that a monitor can trip.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "vmm/cpuid/cpuid.h"

#define LINUX(major, minor) ((major)*100 + (minor))
#define MODEL_MSRS_MAX 160

enum vendor {
    INTEL,
    AMD
};

struct model_msr {
    uint32_t index;
    uint64_t value;
};

/* Each list ends with a zero. */
struct processor {
    const char *name;
    enum vendor vendor;
    unsigned kernel;
    struct {
        uint32_t leaf, subleaf, eax, ebx, ecx, edx;
    } leaves[24];
    struct model_msr msrs[32];
};

extern const struct processor processors[];
extern const size_t processor_count;

struct model {
    const struct processor *host;
    uint32_t tsc_khz;
    bool can_scale_tsc;
    uint32_t refused_msr; /* one more that cannot be written */
    struct cpuid supported;

    /* The vCPU. */
    struct cpuid cpuid;
    bool enforces_paravirtual;
    struct model_msr msrs[MODEL_MSRS_MAX];
    uint32_t msr_count;
};

extern struct model model;

/* A new VM on that host. */
void model_start(const struct processor *host);

/* NULL for one that is absent. */
struct kvm_cpuid_entry2 *model_leaf(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf);
struct model_msr *model_msr(uint32_t index);

/* Whether KVM lets the guest's XSETBV pass. */
bool model_takes_xcr0(uint64_t xcr0);
