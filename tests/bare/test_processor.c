/* Tests what differs between processors and between hosts' kernels: MSRs, the TSC, failed entries.
 */
#include <asm/kvm_para.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "host/library/system/host.h"
#include "tests/bare/forgery.h"

#define MSR_TSC 0x10
#define MSR_KERNEL_GS_BASE 0xc0000102
#define SHARED_PAGE (32u << 20)
#define ENABLED 1
#define CLOCK_SCALE_OFFSET 24 /* in struct pvclock_vcpu_time_info: a multiplier, then a shift */
#define RESERVED_VECTOR 31

static jiffy_error error;
static uint64_t forged_tsc, forged_khz;

TEST(a_model_specific_register_survives_a_snapshot)
{
    struct bare bare;
    bare_boot(&bare, BARE_MEMORY_SIZE);
    bare_ask(bare.console, BARE_WRITE_MSR, MSR_KERNEL_GS_BASE, 0x123456789a);
    jiffy_snapshot *snapshot = bare_save(&bare);
    bare_stop(&bare);
    bare_restore(&bare, snapshot, RESTORE_MMAP);
    bare_resume(&bare);
    assert_int_equal(bare_ask(bare.console, BARE_READ_MSR, MSR_KERNEL_GS_BASE, 0), 0x123456789a);
    bare_stop(&bare);
    jiffy_snapshot_close(snapshot);
}

TEST(a_guest_cannot_use_a_paravirtual_feature_that_cpuid_hides)
{
    static const uint32_t hidden[] = {MSR_KVM_STEAL_TIME, MSR_KVM_ASYNC_PF_EN,
                                      MSR_KVM_POLL_CONTROL};
    for (size_t i = 0; i < COUNT(hidden); i++) {
        struct bare bare;
        bare_boot(&bare, BARE_MEMORY_SIZE);
        bare_ask(bare.console, BARE_WRITE_MSR, MSR_KVM_PV_EOI_EN, 0); /* one that it is offered */
        bare_send(bare.console, BARE_WRITE_MSR, hidden[i], 0);
        bare_await_ending(&bare, &error);
        assert_non_null(strstr(error.message, "triple fault"));
        bare_stop(&bare);
    }
}

static void set_tsc_to_under_a_second(struct buffer *state)
{
    forged_tsc = *forgery_find_parts(state).tsc_khz * 990ULL;
    forgery_find_msr(state, MSR_TSC)->data = forged_tsc;
}

TEST(the_tsc_of_a_young_guest_does_not_run_backwards)
{
    struct bare bare;
    assert_true(forgery_restore(&bare, set_tsc_to_under_a_second, &error));
    assert_in_range(bare_ask(bare.console, BARE_READ_MSR, MSR_TSC, 0), forged_tsc, 60 * forged_tsc);
    forgery_release(&bare);
}

static void raise_tsc_rate_a_little(struct buffer *state)
{
    uint32_t *khz = forgery_find_parts(state).tsc_khz;
    forged_khz = *khz += *khz / 50;
}

/* KVM's clock tells the guest how many nanoseconds a tick of its TSC takes. */
static uint64_t read_tsc_khz(const struct bare *bare)
{
    bare_ask(bare->console, BARE_WRITE_MSR, MSR_KVM_SYSTEM_TIME_NEW, SHARED_PAGE | ENABLED);
    uint64_t scale = bare_ask(bare->console, BARE_READ, SHARED_PAGE + CLOCK_SCALE_OFFSET, 0);
    uint64_t khz = (1000000ULL << 32) / (uint32_t)scale;
    int8_t shift = (int8_t)(scale >> 32);
    return shift < 0 ? khz << -shift : khz >> shift;
}

TEST(the_tsc_keeps_its_rate_if_the_host_can_scale_it)
{
    int kvm = host_open_kvm(&error);
    bool can_scale = ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_TSC_CONTROL) > 0;
    close(kvm);
    print_message("this host %s scale its TSC\n", can_scale ? "can" : "cannot");

    struct bare bare;
    assert_true(forgery_restore(&bare, raise_tsc_rate_a_little, &error));
    uint64_t expected = can_scale ? forged_khz : forged_khz * 50 / 51;
    assert_in_range(read_tsc_khz(&bare), expected - expected / 1000, expected + expected / 1000);
    forgery_release(&bare);
}

/* KVM takes both. Intel's processors refuse the first, and AMD's the second. */
static void make_entry_fail(struct buffer *state)
{
    struct forgery_parts parts = forgery_find_parts(state);
    parts.special->tr.type = 1;
    parts.events->exception.injected = true;
    parts.events->exception.nr = RESERVED_VECTOR;
}

TEST(a_failed_entry_is_reported_with_the_processors_reason)
{
    struct bare bare;
    if (forgery_restore(&bare, make_entry_fail, &error))
        bare_await_ending(&bare, &error);
    if (!strstr(error.message, "reason 0x80000021") && !strstr(error.message, "reason 0xffffffff"))
        fail_msg("%s", error.message);
    forgery_release(&bare);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_specific_register_survives_a_snapshot),
        cmocka_unit_test(a_guest_cannot_use_a_paravirtual_feature_that_cpuid_hides),
        cmocka_unit_test(the_tsc_of_a_young_guest_does_not_run_backwards),
        cmocka_unit_test(the_tsc_keeps_its_rate_if_the_host_can_scale_it),
        cmocka_unit_test(a_failed_entry_is_reported_with_the_processors_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
