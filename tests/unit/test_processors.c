/* Boots, saves and restores a vCPU on models of real hosts, and of one that is still to come. */
#include <asm/kvm_para.h>
#include <cpuid.h>
#include <stdio.h>

#include "tests/unit/kvm_model.h"
#include "tests/unit/rig.h"
#include "vmm/cpu.h"
#include "vmm/report.h"
#include "vmm/vm.h"

#define BIT(number) (1u << (number))
#define MPX BIT(14)
#define MSR_TSC 0x10
#define MSR_PLATFORM_INFO 0xce
#define MSR_SUPERVISOR_CET 0x6a2
#define MSR_SYSCALL_TARGET 0xc0000082
#define MSR_UNKNOWN 0x1cc
#define AMX (BIT(22) | BIT(24) | BIT(25))

static jmp_buf ending;
static char complaint[256];
static uint8_t saved[64 << 10];
static size_t saved_size;

void report_fatal(enum control_outcome outcome, int error_number, const char *format, ...)
{
    (void)outcome, (void)error_number;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof(complaint), format, arguments);
    va_end(arguments);
    longjmp(ending, 1);
}

void report_unless(int done, const char *action)
{
    assert_true(done && action);
}

static const struct processor *find_host(const char *name, unsigned kernel)
{
    for (const struct processor *host = processors; host < processors + processor_count; host++)
        if (strcmp(host->name, name) == 0 && host->kernel == kernel)
            return host;
    fail_msg("no %s", name);
    return NULL;
}

static void boot(const struct processor *host)
{
    model_start(host);
    vm_memory = rig.memory;
    if (setjmp(ending))
        fail_msg("%s: %s", host->name, complaint);
    cpu_create(1);
    cpu_boot(0);
}

static void save(void)
{
    struct device_state state = {saved, sizeof(saved)};
    cpu_state(&state);
    assert_false(state.failed);
    saved_size = state.position;
}

/* On the model as it is now. Returns why the monitor refuses, or "". */
static const char *try_restore(void)
{
    struct device_state state = {saved, saved_size, .loading = true};
    if (setjmp(ending))
        return complaint;
    cpu_create(1);
    cpu_state(&state);
    assert_true(!state.failed && state.position == saved_size);
    return "";
}

static void restore(const struct processor *host)
{
    model_start(host);
    const char *refusal = try_restore();
    if (*refusal)
        fail_msg("%s with Linux %u: %s", host->name, host->kernel, refusal);
}

static struct kvm_cpuid_entry2 seen(uint32_t leaf, uint32_t subleaf)
{
    const struct kvm_cpuid_entry2 *entry = model_leaf(&model.cpuid, leaf, subleaf);
    return entry ? *entry : (struct kvm_cpuid_entry2){0};
}

TEST(each_host_restores_its_own_snapshot_with_the_guests_registers)
{
    static const uint32_t written[] = {
        0x48,      0x175, 0x277, MSR_KVM_SYSTEM_TIME_NEW, MSR_KVM_PV_EOI_EN, MSR_SYSCALL_TARGET,
        0xc0000102};
    for (const struct processor *host = processors; host < processors + processor_count; host++) {
        boot(host);
        for (size_t i = 0; i < COUNT(written); i++)
            model_msr(written[i])->value = i + 1;
        static struct cpuid booted;
        booted = model.cpuid;
        save();
        restore(host);
        assert_memory_equal(&model.cpuid, &booted,
                            offsetof(struct cpuid, entries) +
                                booted.count * sizeof(*booted.entries));
        for (size_t i = 0; i < COUNT(written); i++)
            assert_int_equal(model_msr(written[i])->value, i + 1);
    }
}

TEST(a_guests_kernel_can_switch_on_all_the_vector_state_that_it_is_offered)
{
    for (const struct processor *host = processors; host < processors + processor_count; host++) {
        boot(host);
        if (!model_takes_xcr0(seen(0xd, 0).eax))
            fail_msg("%s with Linux %u: %#x", host->name, host->kernel, seen(0xd, 0).eax);
    }
}

/* All that real hosts offer and no guest gets. */
static const struct kvm_cpuid_entry2 withheld[] = {
    {1, 0, .ecx = BIT(2), .edx = BIT(21)},                   /* the debug store */
    {7, 0, .ebx = bit_SGX | MPX, .ecx = bit_SHSTK | BIT(24), /* and traps on bus locks */
     .edx = bit_IBT | AMX},
    {7, 1, .eax = BIT(21), .edx = BIT(19)}, /* AMX-FP16; AVX10 */
    {7, 2},
    {0xd, 0, .eax = 0x60018},                           /* AMX, MPX */
    {0xd, 1, .eax = BIT(4), .ecx = 0x1800},             /* XFD; CET */
    {0x80000001, 0, .ecx = BIT(2) | BIT(22) | BIT(23)}, /* SVM, topology, counters */
    {0x80000021, 0},
};

TEST(a_guest_gets_all_of_a_real_processor_but_what_a_snapshot_cannot_hold)
{
    for (const struct processor *host = processors; host < processors + processor_count; host++) {
        boot(host);
        for (const struct kvm_cpuid_entry2 *no = withheld; no < withheld + COUNT(withheld); no++) {
            const struct kvm_cpuid_entry2 *has =
                model_leaf(&model.supported, no->function, no->index);
            if (!has)
                continue;
            struct kvm_cpuid_entry2 gets = seen(no->function, no->index);
            uint32_t many_cores = no->function == 1 ? BIT(28) : 0;
            assert_int_equal(gets.eax, has->eax & ~no->eax);
            assert_int_equal(gets.ebx, has->ebx & ~no->ebx);
            assert_int_equal(gets.ecx, has->ecx & ~no->ecx);
            assert_int_equal(gets.edx, (has->edx & ~no->edx) | many_cores);
        }
        assert_int_equal(seen(0x80000008, 0).ebx, model_leaf(&model.supported, 0x80000008, 0)->ebx);
    }
}

TEST(a_future_processor_adds_no_leaf_no_bit_and_no_register)
{
    static const struct processor future = {"the future",
                                            INTEL,
                                            LINUX(9, 0),
                                            {{1, 0, ~0u, ~0u, ~0u, ~0u},
                                             {7, 0, ~0u, ~0u, ~0u, ~0u},
                                             {7, 1, ~0u, ~0u, ~0u, ~0u},
                                             {7, 3, ~0u, ~0u, ~0u, ~0u},
                                             {0xd, 0, ~0u, ~0u, ~0u, ~0u},
                                             {0xd, 1, ~0u, ~0u, ~0u, ~0u},
                                             {0x29, 0, ~0u, ~0u, ~0u, ~0u},
                                             {0x80000030, 0, ~0u, ~0u, ~0u, ~0u}},
                                            {{MSR_UNKNOWN}}};
    boot(&future);
    assert_null(model_leaf(&model.cpuid, 7, 3));
    assert_null(model_leaf(&model.cpuid, 0xd, 19)); /* APX */
    assert_null(model_leaf(&model.cpuid, 0x29, 0));
    assert_null(model_leaf(&model.cpuid, 0x80000030, 0));
    assert_int_equal(seen(0xd, 0).eax | (uint64_t)seen(0xd, 0).edx << 32, 0x2e7);
    assert_int_equal(seen(0xd, 1).ecx | seen(0xd, 1).edx, 0);
    assert_int_equal(seen(1, 0).ecx & (BIT(3) | BIT(5) | BIT(15)), 0); /* MWAIT, VMX, counters */
    assert_int_equal(seen(7, 0).ecx & (bit_SHSTK | bit_ENQCMD), 0);
    assert_int_equal(seen(7, 0).edx & (bit_IBT | bit_UINTR | BIT(19)), 0); /* and branch records */
    assert_int_equal(seen(7, 1).eax & BIT(17), 0);                         /* FRED */

    model_msr(MSR_UNKNOWN)->value = 1;
    save();
    restore(&future);
    assert_int_equal(model_msr(MSR_UNKNOWN)->value, 0);
}

static void put(struct device_state *state, const void *bytes, size_t size)
{
    static const uint8_t zeros[sizeof(struct kvm_xsave)];
    device_state_bytes(state, (void *)(bytes ? bytes : zeros), size);
}

/* Releases up to 0.3 passed on nearly every leaf, and saved every MSR that KVM lists. */
static void save_as_released(void)
{
    struct device_state state = {saved, sizeof(saved)};
    put(&state, &model.tsc_khz, sizeof(model.tsc_khz));
    put(&state, &model.supported.count, sizeof(model.supported.count));
    put(&state, model.supported.entries, model.supported.count * sizeof(struct kvm_cpuid_entry2));
    put(&state, NULL,
        sizeof(struct kvm_mp_state) + sizeof(struct kvm_regs) + sizeof(struct kvm_sregs) +
            sizeof(struct kvm_xcrs) + sizeof(struct kvm_debugregs) +
            sizeof(struct kvm_lapic_state));
    put(&state, &(uint32_t){sizeof(struct kvm_xsave)}, sizeof(uint32_t));
    put(&state, NULL, sizeof(struct kvm_xsave));
    put(&state, &model.msr_count, sizeof(model.msr_count));
    for (uint32_t i = 0; i < model.msr_count; i++)
        put(&state, &(struct kvm_msr_entry){model.msrs[i].index, 0, model.msrs[i].value},
            sizeof(struct kvm_msr_entry));
    put(&state, NULL, sizeof(struct kvm_vcpu_events));
    saved_size = state.position;
}

TEST(a_released_snapshot_restores_with_the_features_that_its_kernel_switched_on)
{
    for (const struct processor *host = processors; host < processors + processor_count; host++) {
        model_start(host);
        struct kvm_cpuid_entry2 had = *model_leaf(&model.supported, 7, 0);
        uint32_t xcr0 = model_leaf(&model.supported, 0xd, 0)->eax & 0xffff;
        if (had.ecx & bit_SHSTK)
            model_msr(MSR_SUPERVISOR_CET)->value = 4;
        save_as_released();
        restore(host);
        assert_true(model_takes_xcr0(xcr0));
        assert_int_equal(seen(7, 0).ebx, had.ebx);
        assert_int_equal(seen(7, 0).ecx, had.ecx);
        assert_int_equal(seen(7, 0).edx & bit_IBT, had.edx & bit_IBT);
        assert_true(!(had.ecx & bit_SHSTK) || model_msr(MSR_SUPERVISOR_CET)->value == 4);
    }
}

TEST(a_released_snapshot_is_refused_where_a_retired_feature_is_missing)
{
    model_start(find_host("Sapphire Rapids", LINUX(6, 18)));
    save_as_released();
    model_leaf(&model.supported, 7, 0)->edx &= ~bit_IBT;
    assert_non_null(strstr(try_restore(), "features that this one lacks"));
}

TEST(a_snapshot_moves_to_a_later_generation_but_not_back)
{
    const struct processor *older = find_host("Cascade Lake", LINUX(6, 1));
    const struct processor *newer = find_host("Granite Rapids", LINUX(6, 18));
    boot(older);
    save();
    restore(newer);
    boot(newer);
    save();
    model_start(older);
    assert_string_not_equal(try_restore(), "");
}

TEST(a_register_that_kvm_refuses_matters_only_if_it_would_change)
{
    const struct processor *host = find_host("Ice Lake", LINUX(6, 1));
    boot(host);
    save();
    model_start(host);
    model.refused_msr = MSR_PLATFORM_INFO;
    assert_string_equal(try_restore(), "");
    model_msr(MSR_PLATFORM_INFO)->value = 0;
    assert_non_null(strstr(try_restore(), "register 0xce"));
}

TEST(a_tsc_of_under_a_second_is_restored)
{
    for (const struct processor *host = processors; host < processors + processor_count; host++) {
        boot(host);
        uint64_t half_a_second = model_msr(MSR_TSC)->value = model.tsc_khz * 500ULL;
        save();
        restore(host);
        assert_int_equal(model_msr(MSR_TSC)->value, half_a_second);
    }
}

TEST(the_tsc_keeps_its_rate_wherever_it_can_be_scaled)
{
    boot(processors);
    uint32_t rate = model.tsc_khz;
    save();
    model_start(processors);
    model.tsc_khz = rate + rate / 1000;
    assert_string_equal(try_restore(), "");
    assert_int_equal(model.tsc_khz, rate);
}

TEST(where_it_cannot_only_a_near_rate_will_do)
{
    boot(processors);
    save();
    model.can_scale_tsc = false;
    model.tsc_khz += model.tsc_khz / 25;
    assert_string_equal(try_restore(), "");
    model.tsc_khz += model.tsc_khz / 25;
    assert_non_null(strstr(try_restore(), "counts time at 2500 MHz"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_host_restores_its_own_snapshot_with_the_guests_registers),
        RIG_TEST(a_guests_kernel_can_switch_on_all_the_vector_state_that_it_is_offered),
        RIG_TEST(a_guest_gets_all_of_a_real_processor_but_what_a_snapshot_cannot_hold),
        RIG_TEST(a_future_processor_adds_no_leaf_no_bit_and_no_register),
        RIG_TEST(a_released_snapshot_restores_with_the_features_that_its_kernel_switched_on),
        RIG_TEST(a_released_snapshot_is_refused_where_a_retired_feature_is_missing),
        RIG_TEST(a_snapshot_moves_to_a_later_generation_but_not_back),
        RIG_TEST(a_register_that_kvm_refuses_matters_only_if_it_would_change),
        RIG_TEST(a_tsc_of_under_a_second_is_restored),
        RIG_TEST(the_tsc_keeps_its_rate_wherever_it_can_be_scaled),
        RIG_TEST(where_it_cannot_only_a_near_rate_will_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
