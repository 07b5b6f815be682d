/*
 * What a guest may see of its processor. Names are as in Intel's SDM, volume 2, and AMD's APM 3.
 *
 * Add a feature only if a snapshot holds all of its state: in the registers that cpu.c saves, or in
 * an MSR that msr.c lists. So there is no nested virtualization, no performance counter, no tracing
 * and no AMX. Nor is there an invariant TSC; without it Linux keeps time by KVM's clock.
 */
#include "vmm/cpuid/cpuid_allowed.h"

#include <asm/kvm_para.h>

#define BIT(number) (1u << (number))
#define BITS(first, last) (UINT32_MAX << (first)&UINT32_MAX >> (31 - (last)))
#define ALL UINT32_MAX

#define EAX(mask) .bits[CPUID_EAX] = (mask)
#define EBX(mask) .bits[CPUID_EBX] = (mask)
#define ECX(mask) .bits[CPUID_ECX] = (mask)
#define EDX(mask) .bits[CPUID_EDX] = (mask)
#define WHOLE .bits = {ALL, ALL, ALL, ALL}

/* Parts of the XSAVE area. Each has a bit in subleaf 0 or 1 of leaf 0xd, and its own subleaf. */
#define STATE_X87_SSE BITS(0, 1)
#define STATE_AVX (BIT(2) | BITS(5, 7)) /* up to AVX-512 */
#define STATE_MPX BITS(3, 4)
#define STATE_KEYS BIT(9)
#define STATE_CET BITS(11, 12)

/* Not asynchronous page faults: a fault that is pending in a snapshot would never complete. */
#define PARAVIRTUAL_FEATURES                                                                       \
    (BIT(KVM_FEATURE_CLOCKSOURCE) | BIT(KVM_FEATURE_CLOCKSOURCE2) |                                \
     BIT(KVM_FEATURE_CLOCKSOURCE_STABLE_BIT) | BIT(KVM_FEATURE_NOP_IO_DELAY) |                     \
     BIT(KVM_FEATURE_PV_EOI) | BIT(KVM_FEATURE_PV_UNHALT) | BIT(KVM_FEATURE_PV_SEND_IPI))

const struct cpuid_rule cpuid_rules[] = {
    {CPUID_FACT, 0x0, WHOLE},                           /* the last leaf, the vendor */
    {CPUID_FACT, 0x1, EAX(ALL), EBX(ALL)},              /* the model, the cache line */
    {CPUID_FACT, 0x2, WHOLE},                           /* caches, the old way */
    {CPUID_FACT, 0x4, BITS(0, 7), WHOLE},               /* caches */
    {CPUID_FACT, 0x6, EAX(BIT(2))},                     /* the APIC's timer never stops */
    {CPUID_FACT, 0x7, BIT(0), EAX(ALL)},                /* the last subleaf */
    {CPUID_FACT, 0xd, BIT(0), EBX(ALL), ECX(ALL)},      /* sizes of the XSAVE area */
    {CPUID_FACT, 0xd, BIT(1), EBX(ALL)},                /* and of its compact form */
    {CPUID_FACT, 0xd, STATE_AVX | STATE_KEYS, WHOLE},   /* where its parts lie */
    {CPUID_FACT, KVM_CPUID_SIGNATURE, WHOLE},           /* this is KVM */
    {CPUID_FACT, 0x80000000, WHOLE},                    /* the last extended leaf */
    {CPUID_FACT, 0x80000001, EAX(ALL), EBX(ALL)},       /* the model again */
    {CPUID_FACT, 0x80000002, WHOLE},                    /* the brand's name, */
    {CPUID_FACT, 0x80000003, WHOLE},                    /* which takes */
    {CPUID_FACT, 0x80000004, WHOLE},                    /* three leaves */
    {CPUID_FACT, 0x80000005, WHOLE},                    /* the first cache and TLB */
    {CPUID_FACT, 0x80000006, WHOLE},                    /* the others */
    {CPUID_FACT, 0x80000008, EAX(BITS(0, 23))},         /* widths of addresses */
    {CPUID_FACT, 0x80000019, EAX(ALL), EBX(ALL)},       /* the TLB for 1 GiB pages */
    {CPUID_FACT, 0x8000001a, EAX(BITS(0, 2))},          /* hints for tuning */
    {CPUID_FACT, 0x80000021, ECX(BITS(1, 2) | BIT(7))}, /* immunity to TSA */

    {CPUID_FEATURE, 0x1, ECX(BIT(0) | BIT(9) | BITS(19, 20))},   /* SSE3, SSSE3, SSE4 */
    {CPUID_FEATURE, 0x1, ECX(BIT(1) | BIT(25) | BIT(30))},       /* PCLMULQDQ, AES, RDRAND */
    {CPUID_FEATURE, 0x1, ECX(BIT(12) | BIT(26) | BITS(28, 29))}, /* FMA, XSAVE, AVX, F16C */
    {CPUID_FEATURE, 0x1, ECX(BIT(13) | BITS(22, 23))},           /* CMPXCHG16B, MOVBE, POPCNT */
    {CPUID_FEATURE, 0x1, ECX(BIT(17) | BIT(21))},                /* PCID, x2APIC */
    {CPUID_FEATURE, 0x1, EDX(BITS(0, 9) | BITS(11, 17))},        /* FPU to APIC, SEP to PSE-36 */
    {CPUID_FEATURE, 0x1, EDX(BIT(19) | BITS(23, 27))},           /* CLFLUSH, MMX to self-snoop */

    {CPUID_FEATURE, 0x7, BIT(0), EBX(BITS(0, 1) | BITS(3, 11))}, /* FSGSBASE to RTM, not SGX */
    {CPUID_FEATURE, 0x7, BIT(0), EBX(BIT(13) | BITS(16, 21))},   /* no FPU CS; AVX-512F to IFMA */
    {CPUID_FEATURE, 0x7, BIT(0), EBX(BITS(23, 24))},             /* CLFLUSHOPT, CLWB */
    {CPUID_FEATURE, 0x7, BIT(0), EBX(BITS(26, 31))},             /* SHA, more of AVX-512 */
    {CPUID_FEATURE, 0x7, BIT(0), ECX(BITS(1, 3) | BITS(5, 6))},  /* VBMI, UMIP, PKU, WAITPKG */
    {CPUID_FEATURE, 0x7, BIT(0), ECX(BITS(8, 12) | BIT(14))},    /* GFNI to VPOPCNTDQ */
    {CPUID_FEATURE, 0x7, BIT(0), ECX(BIT(16) | BIT(22))},        /* five-level paging, RDPID */
    {CPUID_FEATURE, 0x7, BIT(0), ECX(BIT(25) | BITS(27, 28))},   /* CLDEMOTE, MOVDIR */
    {CPUID_FEATURE, 0x7, BIT(0), EDX(BITS(2, 3) | BIT(8) | BIT(23))}, /* more of AVX-512 */
    {CPUID_FEATURE, 0x7, BIT(0), EDX(BIT(4) | BIT(14) | BIT(16))}, /* FSRM, SERIALIZE, TSXLDTRK */
    {CPUID_FEATURE, 0x7, BIT(0), EDX(BIT(10) | BITS(26, 29) | BIT(31))}, /* against speculation */
    {CPUID_FEATURE, 0x7, BIT(1), EAX(BITS(0, 2) | BIT(7))},    /* SHA512, SM3, SM4, CMPCCXADD */
    {CPUID_FEATURE, 0x7, BIT(1), EAX(BITS(4, 5) | BIT(23))},   /* AVX-VNNI, BF16, AVX-IFMA */
    {CPUID_FEATURE, 0x7, BIT(1), EAX(BITS(10, 12) | BIT(31))}, /* fast strings, MOVRS */
    {CPUID_FEATURE, 0x7, BIT(1), EAX(BITS(18, 19) | BIT(26))}, /* LKGS, WRMSRNS, LAM */
    {CPUID_FEATURE, 0x7, BIT(1), EDX(BITS(4, 5) | BIT(10) | BIT(14))}, /* more of AVX, PREFETCHI */
    {CPUID_FEATURE, 0x7, BIT(2), EDX(BITS(0, 5))},                     /* against speculation */

    {CPUID_FEATURE, 0xd, BIT(0), EAX(STATE_X87_SSE | STATE_AVX | STATE_KEYS)},
    {CPUID_FEATURE, 0xd, BIT(1), EAX(BITS(0, 3))}, /* XSAVEOPT, XSAVEC, XGETBV, XSAVES */
    {CPUID_FEATURE, KVM_CPUID_FEATURES, EAX(PARAVIRTUAL_FEATURES)},

    {CPUID_FEATURE, 0x80000001, ECX(BITS(0, 1) | BITS(4, 9))},     /* LAHF to OSVW, not SVM */
    {CPUID_FEATURE, 0x80000001, ECX(BIT(11) | BIT(16) | BIT(21))}, /* XOP, FMA4, TBM */
    {CPUID_FEATURE, 0x80000001, EDX(BITS(0, 9) | BITS(11, 17))},   /* as in leaf 1, and SYSCALL */
    {CPUID_FEATURE, 0x80000001, EDX(BIT(20) | BITS(22, 27))},      /* NX, MMX to RDTSCP */
    {CPUID_FEATURE, 0x80000001, EDX(BITS(29, 31))},                /* long mode, 3DNow! */
    {CPUID_FEATURE, 0x80000008, EBX(BIT(0) | BIT(2) | BIT(9))}, /* CLZERO, XSAVEERPTR, WBNOINVD */
    {CPUID_FEATURE, 0x80000008, EBX(BIT(12) | BITS(14, 15) | BIT(17))}, /* IBPB, IBRS, STIBP */
    {CPUID_FEATURE, 0x80000008, EBX(BITS(19, 20))},                     /* IBRS's reach; no LMSLE */
    {CPUID_FEATURE, 0x80000008, EBX(BITS(24, 26) | BIT(28) | BIT(30))}, /* SSBD, PSFD, IBPB_RET */
    {CPUID_FEATURE, 0x80000021, EAX(BITS(0, 2) | BIT(6) | BIT(9))},     /* errata that it lacks */
    {CPUID_FEATURE, 0x80000021,
     EAX(BIT(17) | BIT(20) | BIT(23))}, /* CPUID faults, PREFETCHI, BMM */
    {CPUID_FEATURE, 0x80000021, EAX(BIT(5) | BIT(8) | BITS(27, 30))}, /* against speculation */

    /* Up to 0.3, guests got these. A kernel that has switched one on cannot go on without it. */
    {CPUID_RETIRED, 0x7, BIT(0), EBX(BIT(2)), ECX(BIT(30))}, /* SGX */
    {CPUID_RETIRED, 0x7, BIT(0), EBX(BIT(14))},              /* MPX */
    {CPUID_RETIRED, 0x7, BIT(0), ECX(BIT(7)), EDX(BIT(20))}, /* CET: shadow stacks, IBT */
    {CPUID_RETIRED, 0x7, BIT(0), ECX(BIT(24))},              /* traps on bus locks */
    {CPUID_RETIRED, 0xd, BIT(0), EAX(STATE_MPX)},
    {CPUID_RETIRED, 0xd, BIT(1), EAX(BIT(4)), ECX(STATE_CET)}, /* XFD; CET */
    {CPUID_RETIRED, 0xd, STATE_MPX | STATE_CET, WHOLE},
};

const size_t cpuid_rule_count = sizeof(cpuid_rules) / sizeof(*cpuid_rules);
