/* The processor that the guest sees. */
#pragma once

#include <linux/kvm.h>
#include <stdbool.h>
#include <stdint.h>

#define CPUID_ENTRIES_MAX 256

/* Laid out like struct kvm_cpuid2. */
struct cpuid {
    uint32_t count, padding;
    struct kvm_cpuid_entry2 entries[CPUID_ENTRIES_MAX];
};

/*
 * Turns what KVM supports, or what a snapshot holds, into one package of `cpu_count` cores that
 * have only what cpuid_allowed.c lists.
 */
void cpuid_shape(struct cpuid *cpuid, unsigned cpu_count, bool is_restoring);

/* The kinds of register that XSAVE can hold, as bits of XCR0; 0 without XSAVE. */
uint64_t cpuid_vector_features(const struct cpuid *cpuid);

void cpuid_set_apic_id(struct cpuid *cpuid, unsigned id);

/* What a guest that has seen `saved` would miss on `host`, or NULL. */
const char *cpuid_find_missing(const struct cpuid *saved, const struct cpuid *host);
