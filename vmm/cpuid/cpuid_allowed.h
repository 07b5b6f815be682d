/* The allow-list of CPUID: a guest sees no leaf and no bit that it does not name. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum cpuid_register {
    CPUID_EAX,
    CPUID_EBX,
    CPUID_ECX,
    CPUID_EDX,
    CPUID_REGISTERS
};

enum cpuid_kind {
    CPUID_FACT = 1,    /* only describes the processor, so a clone's host may differ */
    CPUID_FEATURE = 2, /* the guest relies on it, so a clone's host must have it too */
    CPUID_RETIRED = 4, /* a feature that no new guest gets, but that an old snapshot keeps */
};

struct cpuid_rule {
    enum cpuid_kind kind;
    uint32_t leaf;
    uint32_t subleaves; /* a bit for each, or 0 for a leaf that has none */
    uint32_t bits[CPUID_REGISTERS];
};

extern const struct cpuid_rule cpuid_rules[];
extern const size_t cpuid_rule_count;
