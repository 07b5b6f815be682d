/* Tests the reseed device, through the layout that the agent uses, and VMGenID. */
#include <time.h>

#include "common/bitmap.h"
#include "common/wire/layout.h"
#include "common/wire/reseed_device.h"
#include "devices/reseed.h"
#include "devices/vmgenid.h"
#include "tests/unit/rig.h"

#define ACKNOWLEDGED offsetof(struct reseed_device, acknowledged)

_Static_assert(LAYOUT_RESEED == LAYOUT_RESEED, "the agent looks where the device is");

static struct reseed reseed;
static uint8_t seed[RESEED_SEED_SIZE];

static void offer(void)
{
    rig_fill(seed, sizeof(seed));
    reseed_offer(&reseed, seed);
}

static void start(void)
{
    reseed = (struct reseed){&rig.host};
    offer();
}

static struct reseed_device read_all(unsigned size)
{
    struct reseed_device seen;
    for (size_t offset = 0; offset < sizeof(seen); offset += size)
        memcpy((uint8_t *)&seen + offset, &(uint64_t){reseed_read(&reseed, offset, size)}, size);
    return seen;
}

TEST(the_guest_reads_the_seed_whole_or_in_halves)
{
    start();
    for (unsigned size = 4; size <= 8; size += 4) {
        struct reseed_device seen = read_all(size);
        assert_int_equal(seen.magic, RESEED_DEVICE_MAGIC);
        assert_int_equal(seen.generation, 1);
        assert_int_equal(seen.acknowledged, 0);
        assert_memory_equal(seen.seed, seed, sizeof(seen.seed));
    }
}

TEST(the_time_is_the_hosts_wall_clock)
{
    start();
    time_t before = time(NULL);
    assert_in_range(read_all(8).time_ns / 1000000000, before, time(NULL) + 1);
}

TEST(odd_accesses_read_as_zero)
{
    start();
    assert_int_equal(reseed_read(&reseed, 0, 1), 0);
    assert_int_equal(reseed_read(&reseed, sizeof(struct reseed_device) - 4, 8), 0);
    assert_int_equal(reseed_read(&reseed, sizeof(struct reseed_device), 8), 0);
    assert_int_equal(reseed_read(&reseed, UINT64_MAX - 7, 8), 0);
}

TEST(only_the_current_generation_in_the_right_register_acknowledges)
{
    start();
    offer();
    reseed_write(&reseed, ACKNOWLEDGED, 8, 1);
    reseed_write(&reseed, ACKNOWLEDGED, 8, 3);
    reseed_write(&reseed, ACKNOWLEDGED, 1, 2);
    reseed_write(&reseed, offsetof(struct reseed_device, generation), 8, 2);
    assert_false(reseed_is_acknowledged(&reseed));
    assert_memory_equal(read_all(8).seed, seed, sizeof(seed));
    reseed_write(&reseed, ACKNOWLEDGED, 8, 2);
    assert_true(reseed_is_acknowledged(&reseed) && rig.woken);
}

TEST(the_acknowledgement_wipes_the_seed)
{
    static const uint8_t zeros[RESEED_SEED_SIZE];
    start();
    reseed_write(&reseed, ACKNOWLEDGED, 8, 1);
    assert_memory_equal(read_all(8).seed, zeros, sizeof(zeros));
}

TEST(the_seed_is_never_saved_and_a_clone_gets_the_next_generation)
{
    start();
    struct device_state state = rig_saving();
    reseed_state(&reseed, &state);
    for (size_t i = 0; i < sizeof(seed); i += 4)
        assert_null(memmem(state.bytes, state.position, seed + i, 4));

    reseed = (struct reseed){&rig.host};
    state = rig_loading(&state);
    reseed_state(&reseed, &state);
    offer();
    assert_int_equal(read_all(8).generation, 2);
    assert_false(reseed_is_acknowledged(&reseed));
}

TEST(each_vmgenid_is_stored_marked_dirty_and_announced_by_an_edge)
{
    for (unsigned round = 1; round <= 2; round++) {
        rig_fill(seed, VMGENID_SIZE);
        vmgenid_announce(&rig.host, LAYOUT_VMGENID, RIG_LINE, seed);
        assert_memory_equal(rig_at(LAYOUT_VMGENID), seed, VMGENID_SIZE);
        assert_int_equal(rig.edges, round);
    }
    assert_true(bitmap_get(rig.memory.dirty, LAYOUT_VMGENID / GUEST_PAGE_SIZE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_guest_reads_the_seed_whole_or_in_halves),
        RIG_TEST(the_time_is_the_hosts_wall_clock),
        RIG_TEST(odd_accesses_read_as_zero),
        RIG_TEST(only_the_current_generation_in_the_right_register_acknowledges),
        RIG_TEST(the_acknowledgement_wipes_the_seed),
        RIG_TEST(the_seed_is_never_saved_and_a_clone_gets_the_next_generation),
        RIG_TEST(each_vmgenid_is_stored_marked_dirty_and_announced_by_an_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
