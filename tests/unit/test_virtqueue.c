/* Tests the split virtqueue with drivers that keep its rules, and drivers that break them. */
#include "common/bitmap.h"
#include "tests/unit/driver.h"

#define SIZE 8
#define DATA 0x100000
#define TABLE 0x200000
#define NEXT VRING_DESC_F_NEXT
#define WRITE VRING_DESC_F_WRITE
#define INDIRECT VRING_DESC_F_INDIRECT

static struct virtio_device device;
static struct virtqueue *const queue = &device.queues[0];
static struct virtqueue_chain chain;
static struct vring *const ring = &driver.rings[0];

/* The tests pop for themselves. */
static void leave_alone(struct virtio_device *unused)
{
    (void)unused;
}

static void start(uint64_t features)
{
    static const struct virtio_type type = {.id = 1, .queue_count = 1, .service = leave_alone};
    virtio_init(&device, &type, &rig.host, RIG_LINE);
    driver_start(&device, features, SIZE);
}

static void offer_one(void)
{
    DRIVER_OFFER(0, {DATA, 1});
}

static void complete_one(void)
{
    assert_true(virtqueue_pop(queue, &chain));
    virtqueue_push(queue, &chain, 0);
}

static void assert_breaks(void)
{
    assert_false(virtqueue_pop(queue, &chain));
    assert_true(queue->broken);
}

static void assert_chain_breaks(uint64_t features, struct vring_desc first,
                                struct vring_desc second)
{
    start(features);
    ring->desc[0] = first;
    ring->desc[1] = second;
    driver_publish(0, 0);
    assert_breaks();
}

static void assert_head_breaks(struct vring_desc head)
{
    assert_chain_breaks(DRIVER_MODERN, head, (struct vring_desc){DATA, 1});
}

TEST(a_chain_is_split_by_direction_without_its_empty_buffers)
{
    start(DRIVER_PLAIN);
    assert_false(virtqueue_pop(queue, &chain));
    DRIVER_OFFER(0, {DATA, 3}, {0, 0}, {DATA + 8, 4}, {DATA + GUEST_PAGE_SIZE, 5, true});
    assert_true(virtqueue_pop(queue, &chain));
    assert_int_equal(chain.readable.count, 2);
    assert_int_equal(chain.readable.size, 7);
    assert_int_equal(chain.writable.size, 5);
    assert_ptr_equal(chain.writable.parts[0].iov_base, rig_at(DATA + GUEST_PAGE_SIZE));
}

TEST(what_the_device_may_write_is_marked_dirty)
{
    start(DRIVER_PLAIN);
    DRIVER_OFFER(0, {DATA, 1}, {DATA + GUEST_PAGE_SIZE, 1, true});
    complete_one();
    assert_false(bitmap_get(rig.memory.dirty, DATA / GUEST_PAGE_SIZE));
    assert_true(bitmap_get(rig.memory.dirty, DATA / GUEST_PAGE_SIZE + 1));
    assert_true(bitmap_get(rig.memory.dirty, queue->layout.used / GUEST_PAGE_SIZE));
}

TEST(an_indirect_table_may_follow_direct_buffers)
{
    start(DRIVER_MODERN);
    struct vring_desc *table = rig_at(TABLE);
    ring->desc[0] = (struct vring_desc){DATA, 1, NEXT, 1};
    ring->desc[1] = (struct vring_desc){TABLE, 3 * sizeof(*table), INDIRECT | WRITE};
    table[0] = (struct vring_desc){DATA, 2, NEXT, 2};
    table[2] = (struct vring_desc){DATA, 4, WRITE};
    driver_publish(0, 0);
    assert_true(virtqueue_pop(queue, &chain));
    assert_int_equal(chain.readable.size, 3);
    assert_int_equal(chain.writable.size, 4);
}

TEST(a_chain_has_at_most_256_buffers)
{
    start(DRIVER_MODERN);
    struct vring_desc *table = rig_at(TABLE);
    for (uint16_t i = 0; i <= VIRTQUEUE_SIZE_MAX; i++)
        table[i] = (struct vring_desc){DATA, 1, i < VIRTQUEUE_SIZE_MAX - 1 ? NEXT : 0, i + 1};
    ring->desc[0] = (struct vring_desc){TABLE, (VIRTQUEUE_SIZE_MAX + 1) * sizeof(*table), INDIRECT};
    driver_publish(0, 0);
    complete_one();
    assert_int_equal(chain.readable.size, VIRTQUEUE_SIZE_MAX);
    table[VIRTQUEUE_SIZE_MAX - 1].flags = NEXT;
    driver_publish(0, 0);
    assert_breaks();
}

TEST(a_chain_of_4_gib_breaks_the_queue)
{
    uint32_t size = 1u << 31; /* of memory that is never touched */
    rig.memory.size = size;
    assert_chain_breaks(DRIVER_PLAIN, (struct vring_desc){0, size, NEXT, 1},
                        (struct vring_desc){0, size});
}

TEST(a_malformed_indirect_table_breaks_the_queue)
{
    struct vring_desc *table = rig_at(TABLE);
    uint32_t one = sizeof(*table);
    table[0] = table[1] = (struct vring_desc){DATA, 1};
    assert_chain_breaks(DRIVER_PLAIN, (struct vring_desc){TABLE, one, INDIRECT}, table[0]);
    assert_head_breaks((struct vring_desc){TABLE, 0, INDIRECT});
    assert_head_breaks((struct vring_desc){TABLE, one + 1, INDIRECT});
    assert_head_breaks((struct vring_desc){TABLE, one, INDIRECT | NEXT, 1});
    assert_head_breaks((struct vring_desc){RIG_MEMORY_SIZE - one, 2 * one, INDIRECT});
    table[0] = (struct vring_desc){DATA, 1, NEXT, 1};
    assert_head_breaks((struct vring_desc){TABLE, one, INDIRECT});
}

TEST(a_nested_indirect_table_breaks_the_queue)
{
    struct vring_desc *table = rig_at(TABLE);
    table[0] = (struct vring_desc){TABLE + sizeof(*table), sizeof(*table), INDIRECT};
    table[1] = (struct vring_desc){DATA, 1};
    assert_head_breaks((struct vring_desc){TABLE, sizeof(*table), INDIRECT});
}

TEST(a_loop_breaks_the_queue_even_with_empty_buffers)
{
    assert_head_breaks((struct vring_desc){DATA, 1, NEXT, 0});
    assert_head_breaks((struct vring_desc){DATA, 0, NEXT, 0});
}

TEST(a_readable_buffer_after_a_writable_one_breaks_the_queue)
{
    assert_head_breaks((struct vring_desc){DATA, 1, WRITE | NEXT, 1});
}

TEST(a_buffer_outside_memory_breaks_the_queue)
{
    assert_head_breaks((struct vring_desc){RIG_MEMORY_SIZE - 1, 2});
    assert_head_breaks((struct vring_desc){UINT64_MAX, 2, WRITE});
}

TEST(an_index_outside_the_table_breaks_the_queue)
{
    assert_head_breaks((struct vring_desc){DATA, 1, NEXT, SIZE});
    start(DRIVER_PLAIN);
    driver_publish(0, UINT16_MAX);
    assert_breaks();
}

TEST(a_head_that_is_still_in_flight_breaks_the_queue)
{
    start(DRIVER_PLAIN);
    offer_one();
    assert_true(virtqueue_pop(queue, &chain));
    driver_publish(0, chain.head);
    assert_breaks();
}

TEST(an_available_index_that_runs_ahead_breaks_the_queue)
{
    start(DRIVER_PLAIN);
    for (unsigned i = 0; i < SIZE; i++)
        offer_one();
    assert_int_equal(virtqueue_count(queue), SIZE);
    ring->avail->idx++;
    assert_breaks();
}

TEST(a_chain_that_is_put_back_comes_again)
{
    start(DRIVER_PLAIN);
    offer_one();
    assert_true(virtqueue_pop(queue, &chain));
    virtqueue_unpop(queue, chain.head);
    complete_one();
    assert_false(virtqueue_pop(queue, &chain));
}

TEST(notifications_and_interrupts_go_on_when_the_indexes_wrap)
{
    start(DRIVER_MODERN);
    for (uint32_t i = 0; i < UINT16_MAX + 2 * SIZE; i++) {
        struct vring_used_elem used;
        uint16_t head = DRIVER_OFFER(0, {DATA, 1});
        assert_true(rig.woken);
        rig.woken = false;
        queue->budget = 2 * VIRTQUEUE_CHAIN_COST;
        assert_true(virtqueue_pop(queue, &chain));
        virtqueue_push(queue, &chain, i);
        assert_false(virtqueue_pop(queue, &chain));
        assert_true(virtqueue_wants_interrupt(queue));
        assert_true(driver_take(0, &used) && used.id == head && used.len == i);
    }
}

TEST(the_event_index_puts_off_the_interrupt)
{
    start(DRIVER_MODERN);
    vring_used_event(ring) = 2;
    for (unsigned i = 0; i < 4; i++) {
        offer_one();
        complete_one();
        assert_int_equal(virtqueue_wants_interrupt(queue), i == 2);
    }
}

TEST(without_the_event_index_a_flag_suppresses_interrupts)
{
    start(DRIVER_PLAIN);
    for (uint16_t flags = 0; flags <= VRING_AVAIL_F_NO_INTERRUPT; flags++) {
        ring->avail->flags = flags;
        assert_false(virtqueue_wants_interrupt(queue));
        offer_one();
        complete_one();
        assert_int_equal(virtqueue_wants_interrupt(queue), flags == 0);
    }
}

TEST(a_bad_layout_never_becomes_ready)
{
    const uint64_t end = RIG_MEMORY_SIZE;
    const struct virtqueue_layout layouts[] = {
        {0, 0, 0, 0},
        {0, 0, 0, 6},
        {0, 0, 0, 2 * VIRTQUEUE_SIZE_MAX},
        {8, 0, 0, SIZE},
        {0, 1, 0, SIZE},
        {0, 0, 2, SIZE},
        {end - 16 * (SIZE - 1), 0, 0, SIZE},
        {0, end - 4 - 2 * SIZE, 0, SIZE}, /* all but the event index fits */
        {0, 0, end - 4 - 8 * SIZE, SIZE},
        {UINT64_MAX - 15, 0, 0, SIZE},
    };
    start(DRIVER_PLAIN);
    for (size_t i = 0; i < COUNT(layouts); i++) {
        assert_true(driver_negotiate(&device, DRIVER_PLAIN));
        driver_set_queue(0, layouts[i]);
        assert_int_equal(driver_read(VIRTIO_MMIO_QUEUE_READY), 0);
        driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
        assert_true(driver_needs_reset());
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_chain_is_split_by_direction_without_its_empty_buffers),
        RIG_TEST(what_the_device_may_write_is_marked_dirty),
        RIG_TEST(an_indirect_table_may_follow_direct_buffers),
        RIG_TEST(a_chain_has_at_most_256_buffers),
        RIG_TEST(a_chain_of_4_gib_breaks_the_queue),
        RIG_TEST(a_malformed_indirect_table_breaks_the_queue),
        RIG_TEST(a_nested_indirect_table_breaks_the_queue),
        RIG_TEST(a_loop_breaks_the_queue_even_with_empty_buffers),
        RIG_TEST(a_readable_buffer_after_a_writable_one_breaks_the_queue),
        RIG_TEST(a_buffer_outside_memory_breaks_the_queue),
        RIG_TEST(an_index_outside_the_table_breaks_the_queue),
        RIG_TEST(a_head_that_is_still_in_flight_breaks_the_queue),
        RIG_TEST(an_available_index_that_runs_ahead_breaks_the_queue),
        RIG_TEST(a_chain_that_is_put_back_comes_again),
        RIG_TEST(notifications_and_interrupts_go_on_when_the_indexes_wrap),
        RIG_TEST(the_event_index_puts_off_the_interrupt),
        RIG_TEST(without_the_event_index_a_flag_suppresses_interrupts),
        RIG_TEST(a_bad_layout_never_becomes_ready),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
