/* Tests the real, jailed monitor against a guest that breaks the rules, and a forged snapshot. */
#include <linux/kvm.h>
#include <linux/virtio_mmio.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/wire/layout.h"
#include "tests/bare/forgery.h"

#define OUTCOMES_WANTED 25 /* of each kind */
#define ROUNDS 10
#define ROUNDS_MAX 5000
#define LEAF_FEATURES 0x1
#define LEAF_EXTENDED_FEATURES 0x80000001
#define FEATURE_VMX (1u << 5)
#define FEATURE_SVM (1u << 2)
#define MSR_TSC_DEADLINE 0x6e0
#define MSR_FIRST_BANK 0x400

static jiffy_error error;

static jiffy_machine *boot(uint32_t cpus)
{
    char sectors[4096], path[32];
    int disk = memfd_create("disk", MFD_CLOEXEC);
    memset(sectors, BARE_DISK_BYTE, sizeof(sectors));
    assert_int_equal(write(disk, sectors, sizeof(sectors)), sizeof(sectors));
    snprintf(path, sizeof(path), "/proc/self/fd/%d", disk);
    jiffy_machine *machine =
        jiffy_machine_boot(&JIFFY_OPTIONS(jiffy_boot_options, .kernel = bare_kernel(), .disk = path,
                                          .memory_size = BARE_MEMORY_SIZE, .cpus = cpus),
                           &error);
    if (!machine)
        fail_msg("%s", error.message);
    close(disk);
    return machine;
}

static void assert_still_runs(jiffy_machine *machine)
{
    jiffy_ending ending;
    if (!jiffy_machine_finish(machine, &ending, &error))
        fail_msg("%s", error.message);
    assert_int_equal(ending, JIFFY_ENDING_STOPPED);
}

TEST(a_malformed_queue_stops_its_device_until_a_reset)
{
    jiffy_machine *machine = boot(1);
    int console = jiffy_machine_console(machine);
    for (unsigned slot = 0; slot < LAYOUT_SLOT_VOLUMES; slot++) {
        for (unsigned flaw = BARE_NO_FLAW + 1; flaw < BARE_FLAWS; flaw++)
            if (bare_ask(console, BARE_PRESENT, slot, flaw))
                fail_msg("the device in slot %u took flaw %u", slot, flaw);
        assert_true(bare_ask(console, BARE_PRESENT, slot, BARE_NO_FLAW));
    }
    assert_still_runs(machine);
}

TEST(a_request_that_a_second_vcpu_rewrites_is_served_rightly_or_refused)
{
    jiffy_machine *machine = boot(2);
    uint64_t rounds = 0, served = 0;
    for (; served < OUTCOMES_WANTED || rounds - served < OUTCOMES_WANTED; rounds += ROUNDS) {
        uint64_t answer = bare_ask(jiffy_machine_console(machine), BARE_RACE, 0, ROUNDS);
        assert_in_range(answer, 0, ROUNDS);
        assert_in_range(rounds, 0, ROUNDS_MAX);
        served += answer;
    }
    assert_still_runs(machine);
}

TEST(an_access_of_the_wrong_size_or_to_no_device_does_nothing)
{
    jiffy_machine *machine = boot(1);
    int console = jiffy_machine_console(machine);
    uint64_t nowhere = LAYOUT_VIRTIO(LAYOUT_SLOT_COUNT);
    bare_ask(console, BARE_WRITE, nowhere, 0);
    assert_int_equal(bare_ask(console, BARE_READ, nowhere, 0), UINT64_MAX);
    assert_int_equal(bare_ask(console, BARE_READ, LAYOUT_RESEED - 8, 0), UINT64_MAX);
    assert_int_equal(bare_ask(console, BARE_READ, LAYOUT_VIRTIO(0) + VIRTIO_MMIO_MAGIC_VALUE, 0),
                     0);
    assert_still_runs(machine);
}

/* The state starts with the clock's rate, a count, and the entries. KVM ignores these indexes. */
static void add_nesting_in_front(struct buffer *state)
{
    struct buffer forged = {0};
    uint32_t *start = (uint32_t *)buffer_front(state), count = start[1];
    const struct kvm_cpuid_entry2 *entries = (struct kvm_cpuid_entry2 *)&start[2];
    start[1] += 2;
    buffer_append(&forged, start, 2 * sizeof(*start));
    for (uint32_t i = 0; i < count; i++) {
        struct kvm_cpuid_entry2 copy = entries[i];
        copy.index = 5;
        copy.ecx |= copy.function == LEAF_FEATURES ? FEATURE_VMX : FEATURE_SVM;
        if (copy.function == LEAF_FEATURES || copy.function == LEAF_EXTENDED_FEATURES)
            buffer_append(&forged, &copy, sizeof(copy));
    }
    buffer_append(&forged, entries, buffer_size(state) - 2 * sizeof(*start));
    buffer_free(state);
    *state = forged;
}

TEST(a_forged_snapshot_gets_no_nested_virtualization)
{
    struct bare bare;
    assert_true(forgery_restore(&bare, add_nesting_in_front, &error));
    assert_false(bare_ask(bare.console, BARE_CPUID, 0, LEAF_FEATURES) & FEATURE_VMX);
    assert_false(bare_ask(bare.console, BARE_CPUID, 0, LEAF_EXTENDED_FEATURES) & FEATURE_SVM);
    forgery_release(&bare);
}

static void set_a_bank_of_machine_checks(struct buffer *state)
{
    *forgery_find_msr(state, MSR_TSC_DEADLINE) = (struct kvm_msr_entry){MSR_FIRST_BANK, 0, ~0ULL};
}

TEST(a_forged_snapshot_sets_no_register_that_is_not_on_the_list)
{
    struct bare bare;
    assert_true(forgery_restore(&bare, set_a_bank_of_machine_checks, &error));
    assert_int_equal(bare_ask(bare.console, BARE_READ_MSR, MSR_FIRST_BANK, 0), 0);
    bare_ask(bare.console, BARE_WRITE_MSR, MSR_FIRST_BANK, ~0ULL); /* KVM does have it */
    assert_int_equal(bare_ask(bare.console, BARE_READ_MSR, MSR_FIRST_BANK, 0), ~0ULL);
    forgery_release(&bare);
}

static void claim_too_many_entries(struct buffer *state)
{
    ((uint32_t *)buffer_front(state))[1] = UINT32_MAX;
}

static void cut_in_half(struct buffer *state)
{
    state->end -= buffer_size(state) / 2;
}

TEST(a_malformed_machine_state_is_refused)
{
    void (*const forgeries[])(struct buffer *) = {claim_too_many_entries, cut_in_half};
    for (size_t i = 0; i < COUNT(forgeries); i++) {
        struct bare bare;
        assert_false(forgery_restore(&bare, forgeries[i], &error));
        assert_int_equal(error.code, JIFFY_ERROR_DAMAGED);
        forgery_release(&bare);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_malformed_queue_stops_its_device_until_a_reset),
        cmocka_unit_test(a_request_that_a_second_vcpu_rewrites_is_served_rightly_or_refused),
        cmocka_unit_test(an_access_of_the_wrong_size_or_to_no_device_does_nothing),
        cmocka_unit_test(a_forged_snapshot_gets_no_nested_virtualization),
        cmocka_unit_test(a_forged_snapshot_sets_no_register_that_is_not_on_the_list),
        cmocka_unit_test(a_malformed_machine_state_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
