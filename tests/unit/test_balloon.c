/* Tests virtio-balloon's free page reporting. */
#include "common/bitmap.h"
#include "devices/balloon.h"
#include "tests/unit/driver.h"

#define INFLATE 0
#define REPORTING 2
#define PAGE GUEST_PAGE_SIZE
#define START 0x200000
#define PAGES 8

static struct balloon balloon;

static void start(void)
{
    memset(&balloon, 0, sizeof(balloon));
    balloon_init(&balloon, &rig.host, RIG_LINE);
    driver_start(&balloon.device, balloon.device.features, 8);
    memset(rig_at(START), 1, (size_t)PAGES * PAGE);
}

/* A 1 for each page that still has its contents. */
static void assert_kept(unsigned queue, const char *expected)
{
    struct vring_used_elem used;
    char found[PAGES + 1] = "";
    driver_settle();
    assert_true(driver_take(queue, &used));
    for (size_t page = 0; page < PAGES; page++)
        found[page] = (char)('0' + *(uint8_t *)rig_at(START + page * PAGE));
    assert_string_equal(found, expected);
}

TEST(reported_pages_are_released_and_left_out_of_the_next_save)
{
    start();
    DRIVER_OFFER(REPORTING, {START + PAGE, 2 * PAGE, true}, {START + 5 * PAGE, PAGE, true});
    assert_kept(REPORTING, "10011011");
    assert_int_equal(bitmap_count(rig.memory.dirty, START / PAGE, START / PAGE + PAGES), 0);
}

TEST(only_whole_pages_are_released)
{
    start();
    DRIVER_OFFER(REPORTING, {START + 1, 3 * PAGE, true}, {START + 6 * PAGE, PAGE - 1, true});
    assert_kept(REPORTING, "10011111");
}

TEST(other_buffers_come_back_and_release_nothing)
{
    start();
    DRIVER_OFFER(INFLATE, {START, PAGE, true});
    assert_kept(INFLATE, "11111111");
    DRIVER_OFFER(REPORTING, {START, PAGE, false});
    assert_kept(REPORTING, "11111111");
}

TEST(a_range_that_leaves_the_memory_stops_the_device)
{
    start();
    DRIVER_OFFER(REPORTING, {START, RIG_MEMORY_SIZE, true});
    driver_settle();
    assert_true(driver_needs_reset());
    assert_int_equal(*(uint8_t *)rig_at(START), 1);
}

TEST(page_poisoning_is_not_offered)
{
    start();
    assert_false(driver_read(VIRTIO_MMIO_DEVICE_FEATURES) & FEATURE(VIRTIO_BALLOON_F_PAGE_POISON));
    assert_true(driver_read(VIRTIO_MMIO_DEVICE_FEATURES) & FEATURE(VIRTIO_BALLOON_F_REPORTING));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(reported_pages_are_released_and_left_out_of_the_next_save),
        RIG_TEST(only_whole_pages_are_released),
        RIG_TEST(other_buffers_come_back_and_release_nothing),
        RIG_TEST(a_range_that_leaves_the_memory_stops_the_device),
        RIG_TEST(page_poisoning_is_not_offered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
