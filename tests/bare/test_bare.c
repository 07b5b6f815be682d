/* Tests the monitor on KVM with a bare-metal guest: endings, the console, snapshots and reseeds. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/wire/layout.h"
#include "common/wire/reseed_device.h"
#include "devices/guest_memory.h"
#include "tests/bare/bare.h"

#define RESEED(field) (LAYOUT_RESEED + offsetof(struct reseed_device, field))

#define SMALL CONTROL_MEMORY_MIN
#define LARGE (GUEST_GAP_START + SMALL)
#define REGION (32u << 20)
#define QUIET_MS 200

static jiffy_error error;

static jiffy_machine *boot_machine(void)
{
    jiffy_machine *machine = jiffy_machine_boot(
        &JIFFY_OPTIONS(jiffy_boot_options, .kernel = bare_kernel(), .memory_size = SMALL), &error);
    if (!machine)
        fail_msg("%s", error.message);
    return machine;
}

static jiffy_ending finish(jiffy_machine *machine)
{
    jiffy_ending ending;
    if (!jiffy_machine_finish(machine, &ending, &error))
        fail_msg("%s", error.message);
    return ending;
}

static void await_end(int console)
{
    char byte;
    assert_false(io_receive(console, &byte, 1, clock_deadline(BARE_PATIENCE_MS)));
    assert_int_not_equal(errno, ETIMEDOUT);
}

static jiffy_ending ending_after(enum bare_command command)
{
    jiffy_machine *machine = boot_machine();
    int console = jiffy_machine_console(machine);
    bare_ask(console, BARE_ECHO, 0, 0); /* or a guest that never started might pass */
    bare_send(console, command, 0, 0);
    await_end(console);
    return finish(machine);
}

TEST(a_power_off_is_reported)
{
    assert_int_equal(ending_after(BARE_POWER_OFF), JIFFY_ENDING_POWER_OFF);
}

TEST(a_reboot_is_reported)
{
    assert_int_equal(ending_after(BARE_REBOOT), JIFFY_ENDING_REBOOT);
}

TEST(a_triple_fault_is_reported)
{
    assert_int_equal(ending_after(BARE_TRIPLE_FAULT), JIFFY_ENDING_TRIPLE_FAULT);
}

TEST(every_byte_of_serial_input_comes_back)
{
    uint8_t sent[256], echoed[sizeof(sent)];
    for (size_t i = 0; i < sizeof(sent); i++)
        sent[i] = (uint8_t)i;
    jiffy_machine *machine = boot_machine();
    int console = jiffy_machine_console(machine);
    bare_ask(console, BARE_ECHO, 0, sizeof(sent));
    assert_int_equal(write(console, sent, sizeof(sent)), sizeof(sent));
    assert_true(io_receive(console, echoed, sizeof(echoed), clock_deadline(BARE_PATIENCE_MS)));
    assert_memory_equal(echoed, sent, sizeof(sent));
    assert_int_equal(finish(machine), JIFFY_ENDING_STOPPED);
}

static jiffy_snapshot *save_and_stop(struct bare *bare)
{
    jiffy_snapshot *snapshot = bare_save(bare);
    bare_stop(bare);
    return snapshot;
}

static void start_clone(struct bare *bare, const jiffy_snapshot *snapshot, enum restore_mode mode)
{
    bare_restore(bare, snapshot, mode);
    bare_resume(bare);
}

TEST(vector_registers_survive_a_snapshot)
{
    struct bare bare;
    bare_boot(&bare, SMALL);
    assert_int_equal(bare_ask(bare.console, BARE_CHECK_VECTORS, 0, 0), 0);
    uint64_t offered = bare_ask(bare.console, BARE_FILL_VECTORS, 0, 0);
    assert_int_equal(!(offered & BARE_YMM), !__builtin_cpu_supports("avx"));
    assert_int_equal(!(offered & BARE_ZMM), !__builtin_cpu_supports("avx512f"));
    print_message("MXCSR, XMM%s%s\n", offered & BARE_YMM ? ", YMM" : "",
                  offered & BARE_ZMM ? ", ZMM" : "");
    jiffy_snapshot *snapshot = save_and_stop(&bare);

    start_clone(&bare, snapshot, RESTORE_MMAP);
    assert_int_equal(bare_ask(bare.console, BARE_CHECK_VECTORS, 0, 0), offered);
    bare_stop(&bare);
    jiffy_snapshot_close(snapshot);
}

/* Also through a second snapshot, made of a clone that changed one region. */
static struct control_status check_memory_around_the_gap(enum restore_mode mode)
{
    const uint64_t regions[] = {REGION, GUEST_GAP_START - BARE_REGION_SIZE, GUEST_GAP_END,
                                GUEST_GAP_END + SMALL - BARE_REGION_SIZE};
    const size_t changed = 2;
    struct bare bare;
    bare_boot(&bare, LARGE);
    for (size_t i = 0; i < COUNT(regions); i++)
        bare_ask(bare.console, BARE_FILL, regions[i], 0);
    jiffy_snapshot *first = save_and_stop(&bare);

    start_clone(&bare, first, mode);
    assert_true(bare_ask(bare.console, BARE_CHECK, regions[changed], 0));
    bare_ask(bare.console, BARE_FILL, regions[changed], 1);
    jiffy_snapshot *second = save_and_stop(&bare);
    assert_true(jiffy_snapshot_verify(first, &error));

    struct control_status status;
    start_clone(&bare, second, mode);
    for (size_t i = 0; i < COUNT(regions); i++)
        assert_true(bare_ask(bare.console, BARE_CHECK, regions[i], i == changed));
    assert_int_equal(bare_ask(bare.console, BARE_READ, GUEST_GAP_END + BARE_REGION_SIZE, 0), 0);
    assert_true(monitor_ask(&bare.monitor, CONTROL_STATUS, 0, BARE_PATIENCE_MS, &status, &error));
    bare_stop(&bare);
    jiffy_snapshot_close(first);
    jiffy_snapshot_close(second);
    return status;
}

TEST(memory_around_the_gap_survives_when_mapped)
{
    struct control_status status = check_memory_around_the_gap(RESTORE_MMAP);
    assert_true(status.pages_mapped > 0 && status.pages_served == 0);
}

TEST(memory_around_the_gap_survives_when_served)
{
    struct control_status status = check_memory_around_the_gap(RESTORE_UFFD);
    assert_true(status.pages_mapped == 0 && status.pages_served > 0);
}

TEST(memory_around_the_gap_survives_when_both_mapped_and_served)
{
    struct control_status status = check_memory_around_the_gap(RESTORE_AUTO);
    assert_true(status.pages_mapped > 0 && status.pages_served > 0);
}

TEST(a_damaged_page_ends_the_machine_before_the_guest_sees_it)
{
    struct bare bare;
    bare_boot(&bare, SMALL);
    bare_ask(bare.console, BARE_WRITE, REGION, 1);
    jiffy_snapshot *snapshot = save_and_stop(&bare);

    const struct snapshot *contents = &snapshot->contents;
    off_t position = snapshot_find(contents, SNAPSHOT_MEMORY, REGION / GUEST_PAGE_SIZE)->position;
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", contents->layers[0]);
    assert_int_equal(chmod(path, S_IRUSR | S_IWUSR), 0);
    int layer = open(path, O_WRONLY);
    assert_int_equal(pwrite(layer, "x", 1, position * SNAPSHOT_PAGE_SIZE), 1);
    close(layer);

    start_clone(&bare, snapshot, RESTORE_UFFD);
    bare_send(bare.console, BARE_READ, REGION, 0);
    await_end(bare.console);
    bare_await_ending(&bare, &error);
    assert_int_equal(error.code, JIFFY_ERROR_DAMAGED);
    bare_stop(&bare);
    jiffy_snapshot_close(snapshot);
}

/* The seed's four words, then the two of the VMGenID. */
struct identity {
    uint64_t generation, words[6];
};

static struct identity read_identity(const struct bare *bare)
{
    struct identity identity = {bare_ask(bare->console, BARE_READ, RESEED(generation), 0)};
    for (size_t i = 0; i < COUNT(identity.words); i++) {
        uint64_t address = i < 4 ? RESEED(seed) + 8 * i : LAYOUT_VMGENID + 8 * (i - 4);
        identity.words[i] = bare_ask(bare->console, BARE_READ, address, 0);
    }
    return identity;
}

TEST(each_clone_gets_a_new_generation_its_own_seed_and_its_own_vmgenid)
{
    struct bare bare;
    bare_boot(&bare, SMALL);
    struct identity seen[3] = {read_identity(&bare)};
    jiffy_snapshot *snapshot = save_and_stop(&bare);
    for (size_t i = 1; i < COUNT(seen); i++) {
        start_clone(&bare, snapshot, RESTORE_MMAP);
        seen[i] = read_identity(&bare);
        bare_stop(&bare);
        assert_int_equal(seen[i].generation, seen[0].generation + 1);
        for (size_t earlier = 0; earlier < i; earlier++)
            for (size_t word = 0; word < COUNT(seen[i].words); word++)
                assert_int_not_equal(seen[i].words[word], seen[earlier].words[word]);
    }
    jiffy_snapshot_close(snapshot);
}

TEST(a_gated_resume_is_answered_only_once_the_guest_acknowledges)
{
    struct bare bare;
    bare_boot(&bare, SMALL);
    uint64_t old = bare_ask(bare.console, BARE_READ, RESEED(generation), 0);
    jiffy_snapshot *snapshot = save_and_stop(&bare);

    /* Sent directly, since monitor_ask would wait for the answer. */
    struct control_request request = {CONTROL_RESUME, CONTROL_RESUME_RESEED | CONTROL_RESUME_GATED};
    struct control_report report;
    char byte;
    bare_restore(&bare, snapshot, RESTORE_MMAP);
    assert_true(monitor_await_jail(&bare.monitor, &error));
    assert_int_equal(write(bare.monitor.jailed.socket, &request, sizeof(request)), sizeof(request));
    bare_ask(bare.console, BARE_WRITE, RESEED(acknowledged), old);
    assert_false(io_receive(bare.monitor.jailed.socket, &byte, 1, clock_deadline(QUIET_MS)));
    assert_int_equal(errno, ETIMEDOUT);

    bare_ask(bare.console, BARE_WRITE, RESEED(acknowledged), old + 1);
    assert_true(io_receive_message(bare.monitor.jailed.socket, &report, sizeof(report), NULL, 0,
                                   clock_deadline(BARE_PATIENCE_MS)) > 0);
    assert_int_equal(report.outcome, CONTROL_DONE);
    bare_stop(&bare);
    jiffy_snapshot_close(snapshot);
}

static void reset(struct bare *bare)
{
    uint32_t flags = CONTROL_RESUME_RESET | CONTROL_RESUME_RESEED;
    if (!monitor_ask(&bare->monitor, CONTROL_RESUME, flags, BARE_PATIENCE_MS, NULL, &error))
        fail_msg("%s", error.message);
}

/* Three times, since the first gives all memory up, and the later ones copy pages back. */
TEST(a_reset_takes_back_registers_and_memory_and_offers_a_new_seed)
{
    const uint64_t kernel_gs_base = 0xc0000102, regions[] = {REGION, GUEST_GAP_END};
    struct bare bare;
    bare_boot(&bare, LARGE);
    bare_ask(bare.console, BARE_FILL, REGION, 1);
    bare_ask(bare.console, BARE_WRITE_MSR, kernel_gs_base, 1);
    jiffy_snapshot *snapshot = save_and_stop(&bare);

    start_clone(&bare, snapshot, RESTORE_AUTO);
    for (uint64_t turn = 2; turn < 5; turn++) {
        uint64_t seed = bare_ask(bare.console, BARE_READ, RESEED(seed), 0);
        assert_int_not_equal(bare_ask(bare.console, BARE_FILL_VECTORS, 0, 0), 0);
        bare_ask(bare.console, BARE_WRITE_MSR, kernel_gs_base, turn);
        for (size_t i = 0; i < COUNT(regions); i++)
            bare_ask(bare.console, BARE_FILL, regions[i], turn);
        reset(&bare);
        assert_int_equal(bare_ask(bare.console, BARE_CHECK_VECTORS, 0, 0), 0);
        assert_int_equal(bare_ask(bare.console, BARE_READ_MSR, kernel_gs_base, 0), 1);
        assert_true(bare_ask(bare.console, BARE_CHECK, REGION, 1));
        assert_int_equal(bare_ask(bare.console, BARE_READ, GUEST_GAP_END + GUEST_PAGE_SIZE, 0), 0);
        assert_int_not_equal(bare_ask(bare.console, BARE_READ, RESEED(seed), 0), seed);
    }
    bare_stop(&bare);
    jiffy_snapshot_close(snapshot);
}

TEST(stray_touches_of_a_clone_cost_small_pages)
{
    const unsigned touches = 256;
    struct bare bare;
    struct control_status before, after;
    bare_boot(&bare, LARGE);
    bare_ask(bare.console, BARE_ECHO, 0, 0);
    jiffy_snapshot *snapshot = save_and_stop(&bare);

    start_clone(&bare, snapshot, RESTORE_MMAP);
    bare_ask(bare.console, BARE_ECHO, 0, 0);
    assert_true(monitor_ask(&bare.monitor, CONTROL_STATUS, 0, BARE_PATIENCE_MS, &before, NULL));
    for (uint64_t i = 0; i < touches; i++)
        bare_ask(bare.console, BARE_WRITE, REGION + i * (2 << 20), 1);
    assert_true(monitor_ask(&bare.monitor, CONTROL_STATUS, 0, BARE_PATIENCE_MS, &after, NULL));
    assert_in_range(after.pages_dirtied - before.pages_dirtied, touches, touches + 8);
    bare_stop(&bare);
    jiffy_snapshot_close(snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_power_off_is_reported),
        cmocka_unit_test(a_reboot_is_reported),
        cmocka_unit_test(a_triple_fault_is_reported),
        cmocka_unit_test(every_byte_of_serial_input_comes_back),
        cmocka_unit_test(vector_registers_survive_a_snapshot),
        cmocka_unit_test(memory_around_the_gap_survives_when_mapped),
        cmocka_unit_test(memory_around_the_gap_survives_when_served),
        cmocka_unit_test(memory_around_the_gap_survives_when_both_mapped_and_served),
        cmocka_unit_test(a_damaged_page_ends_the_machine_before_the_guest_sees_it),
        cmocka_unit_test(each_clone_gets_a_new_generation_its_own_seed_and_its_own_vmgenid),
        cmocka_unit_test(a_gated_resume_is_answered_only_once_the_guest_acknowledges),
        cmocka_unit_test(a_reset_takes_back_registers_and_memory_and_offers_a_new_seed),
        cmocka_unit_test(stray_touches_of_a_clone_cost_small_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
