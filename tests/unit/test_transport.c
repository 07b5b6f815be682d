/* Tests the virtio-mmio transport, with a device that hands every chain straight back. */
#include "tests/unit/driver.h"

#define SIZE 8
#define DATA 0x100000
#define OWN_FEATURE FEATURE(3)

static struct virtio_device device;
static unsigned served, drains, resets;
static bool refilling; /* as another vCPU could, for ever */

static void serve(struct virtio_device *self)
{
    static struct virtqueue_chain chain;
    for (; virtqueue_pop(&self->queues[0], &chain); served++) {
        virtqueue_push(&self->queues[0], &chain, 0);
        driver.rings[0].avail->idx += refilling;
    }
}

static void drain(struct virtio_device *self)
{
    (void)self;
    drains++;
}

static void reset(struct virtio_device *self)
{
    (void)self;
    assert_true(drains > resets);
    resets++;
}

static void create(void)
{
    static const struct virtio_type type = {42, 1, .service = serve, .drain = drain,
                                            .reset = reset};
    static const uint8_t config[] = {1, 2, 3, 4, 5, 6};
    virtio_init(&device, &type, &rig.host, RIG_LINE);
    device.features |= OWN_FEATURE;
    device.config = config;
    device.config_size = sizeof(config);
    driver.device = &device;
    served = drains = resets = 0;
    refilling = rig.raised = false;
}

static void start(void)
{
    create();
    driver_start(&device, DRIVER_MODERN, SIZE);
}

static bool serves_a_request(void)
{
    struct vring_used_elem used;
    DRIVER_OFFER(0, {DATA, 1});
    driver_settle();
    return driver_take(0, &used);
}

static struct device_state save(void)
{
    struct device_state saved = rig_saving();
    virtio_state(&device, &saved);
    return rig_loading(&saved);
}

static bool load(struct device_state state)
{
    create();
    virtio_state(&device, &state);
    return !state.failed && state.position == state.size;
}

TEST(the_device_says_what_it_is_and_offers)
{
    create();
    assert_memory_equal(&(uint32_t){driver_read(VIRTIO_MMIO_MAGIC_VALUE)}, "virt", 4);
    assert_int_equal(driver_read(VIRTIO_MMIO_VERSION), 2);
    assert_int_equal(driver_read(VIRTIO_MMIO_DEVICE_ID), 42);
    assert_int_equal(driver_read(VIRTIO_MMIO_SHM_LEN_LOW), UINT32_MAX);
    assert_int_equal(driver_read(VIRTIO_MMIO_SHM_BASE_HIGH), UINT32_MAX);
    const uint32_t words[] = {(uint32_t)(DRIVER_MODERN | OWN_FEATURE), 1, 0, 0};
    for (uint32_t i = 0; i < COUNT(words); i++) {
        driver_write(VIRTIO_MMIO_DEVICE_FEATURES_SEL, i);
        assert_int_equal(driver_read(VIRTIO_MMIO_DEVICE_FEATURES), words[i]);
    }
}

TEST(legacy_drivers_and_features_not_on_offer_are_refused)
{
    create();
    assert_false(driver_negotiate(&device, OWN_FEATURE));
    assert_false(driver_negotiate(&device, DRIVER_PLAIN | FEATURE(VIRTIO_F_RING_PACKED)));
    driver_set_queue(0, (struct virtqueue_layout){.size = SIZE});
    assert_int_equal(driver_read(VIRTIO_MMIO_QUEUE_READY), 0);
    assert_true(driver_negotiate(&device, DRIVER_PLAIN | OWN_FEATURE));
}

TEST(features_and_status_bits_stay_until_a_reset)
{
    start();
    uint32_t status = driver_read(VIRTIO_MMIO_STATUS);
    driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_ACKNOWLEDGE);
    driver_write(VIRTIO_MMIO_DRIVER_FEATURES, UINT32_MAX);
    assert_int_equal(driver_read(VIRTIO_MMIO_STATUS), status);
    assert_int_equal(device.registers.driver_features, DRIVER_MODERN);
}

TEST(queues_are_served_only_between_driver_ok_and_failed)
{
    create();
    assert_true(driver_negotiate(&device, DRIVER_PLAIN));
    driver_add_queue(0, SIZE);
    assert_false(serves_a_request());
    driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
    driver_settle();
    driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FAILED);
    serves_a_request();
    assert_int_equal(served, 1);
}

TEST(a_live_queue_cannot_be_reconfigured)
{
    start();
    struct virtqueue_layout before = device.queues[0].layout;
    driver_write(VIRTIO_MMIO_QUEUE_READY, 0);
    driver_set_queue(0, (struct virtqueue_layout){DATA, DATA, DATA, 2 * SIZE});
    assert_memory_equal(&device.queues[0].layout, &before, sizeof(before));
    assert_true(serves_a_request());
}

TEST(a_queue_can_be_taken_back_before_the_device_runs_but_not_changed)
{
    create();
    assert_true(driver_negotiate(&device, DRIVER_PLAIN));
    driver_add_queue(0, SIZE);
    driver_write(VIRTIO_MMIO_QUEUE_NUM, 0);
    assert_int_equal(device.queues[0].layout.size, SIZE);
    driver_write(VIRTIO_MMIO_QUEUE_READY, 0);
    assert_int_equal(driver_read(VIRTIO_MMIO_QUEUE_READY), 0);
}

TEST(a_queue_that_does_not_exist_cannot_be_set_up)
{
    start();
    const uint32_t indexes[] = {1, VIRTIO_QUEUES_MAX, UINT32_MAX};
    for (size_t i = 0; i < COUNT(indexes); i++) {
        driver_set_queue(indexes[i], (struct virtqueue_layout){.size = SIZE});
        driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, indexes[i]);
        assert_int_equal(driver_read(VIRTIO_MMIO_QUEUE_NUM_MAX), 0);
        assert_int_equal(driver_read(VIRTIO_MMIO_QUEUE_READY), 0);
    }
}

TEST(configuration_is_read_only_and_bounded)
{
    create();
    driver_write(VIRTIO_MMIO_CONFIG, 0);
    assert_int_equal(driver_read(VIRTIO_MMIO_CONFIG), 0x04030201);
    assert_int_equal(virtio_read(&device, VIRTIO_MMIO_CONFIG + 5, 1), 6);
    assert_int_equal(virtio_read(&device, VIRTIO_MMIO_CONFIG + 5, 2), 0);
    assert_int_equal(virtio_read(&device, VIRTIO_MMIO_CONFIG, 8), 0);
    assert_int_equal(virtio_read(&device, UINT64_MAX, 8), 0);
}

TEST(registers_take_only_32_bit_accesses)
{
    start();
    virtio_write(&device, VIRTIO_MMIO_STATUS, 1, 0);
    assert_int_equal(virtio_read(&device, VIRTIO_MMIO_MAGIC_VALUE, 8), 0);
    assert_true(serves_a_request());
}

TEST(the_line_stays_raised_until_it_is_acknowledged)
{
    start();
    assert_true(serves_a_request());
    driver_write(VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_CONFIG);
    assert_true(rig.raised);
    driver_write(VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_VRING);
    assert_false(rig.raised);
}

TEST(a_reset_drains_the_device_before_it_forgets_the_driver)
{
    start();
    assert_true(serves_a_request());
    driver_write(VIRTIO_MMIO_STATUS, 0);
    assert_int_not_equal(driver_read(VIRTIO_MMIO_STATUS), 0);
    driver_settle();
    assert_int_equal(resets, 1);
    assert_int_equal(driver_read(VIRTIO_MMIO_STATUS), 0);
    assert_int_equal(driver_read(VIRTIO_MMIO_QUEUE_READY), 0);
    assert_false(rig.raised);
}

TEST(a_broken_ring_stops_the_device_until_it_is_reset)
{
    start();
    driver_publish(0, SIZE);
    assert_true(driver_needs_reset());
    assert_int_equal(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), VIRTIO_MMIO_INT_CONFIG);
    assert_true(rig.raised);
    assert_false(serves_a_request());
    driver_start(&device, DRIVER_MODERN, SIZE);
    assert_true(serves_a_request());
}

TEST(a_queue_that_never_empties_yields_and_asks_for_another_turn)
{
    start();
    refilling = true;
    DRIVER_OFFER(0, {DATA, 1});
    assert_true(driver_turn(0));
    assert_int_equal(served, VIRTQUEUE_SIZE_MAX);
    assert_true(rig.woken);
}

TEST(a_restored_device_raises_its_line_again_and_goes_on)
{
    start();
    assert_true(serves_a_request());
    assert_true(load(save()));
    virtio_service(&device);
    assert_true(rig.raised);
    assert_true(serves_a_request());
    assert_true(serves_a_request());
    assert_int_equal(served, 2);
}

TEST(truncated_state_is_refused)
{
    start();
    for (struct device_state state = save(); state.size-- > 0;)
        assert_false(load(state));
}

TEST(state_with_a_ring_outside_memory_is_refused)
{
    start();
    device.queues[0].layout.used = RIG_MEMORY_SIZE;
    struct device_state saved = rig_saving();
    virtio_state(&device, &saved);
    assert_false(load((struct device_state){saved.bytes, saved.position, .loading = true}));
}

TEST(state_with_a_feature_not_on_offer_is_refused)
{
    start();
    device.features |= FEATURE(VIRTIO_F_RING_PACKED);
    device.registers.driver_features |= FEATURE(VIRTIO_F_RING_PACKED);
    assert_false(load(save()));
}

TEST(any_flipped_bit_of_state_is_refused_or_leaves_a_device_that_resets)
{
    start();
    struct device_state state = save();
    for (size_t bit = 0; bit < state.size * 8; bit++) {
        state.bytes[bit / 8] ^= 1 << bit % 8;
        if (load(state)) {
            virtio_service(&device);
            assert_true(driver_negotiate(&device, DRIVER_PLAIN));
        }
        state.bytes[bit / 8] ^= 1 << bit % 8;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_device_says_what_it_is_and_offers),
        RIG_TEST(legacy_drivers_and_features_not_on_offer_are_refused),
        RIG_TEST(features_and_status_bits_stay_until_a_reset),
        RIG_TEST(queues_are_served_only_between_driver_ok_and_failed),
        RIG_TEST(a_live_queue_cannot_be_reconfigured),
        RIG_TEST(a_queue_can_be_taken_back_before_the_device_runs_but_not_changed),
        RIG_TEST(a_queue_that_does_not_exist_cannot_be_set_up),
        RIG_TEST(configuration_is_read_only_and_bounded),
        RIG_TEST(registers_take_only_32_bit_accesses),
        RIG_TEST(the_line_stays_raised_until_it_is_acknowledged),
        RIG_TEST(a_reset_drains_the_device_before_it_forgets_the_driver),
        RIG_TEST(a_broken_ring_stops_the_device_until_it_is_reset),
        RIG_TEST(a_queue_that_never_empties_yields_and_asks_for_another_turn),
        RIG_TEST(a_restored_device_raises_its_line_again_and_goes_on),
        RIG_TEST(truncated_state_is_refused),
        RIG_TEST(state_with_a_ring_outside_memory_is_refused),
        RIG_TEST(state_with_a_feature_not_on_offer_is_refused),
        RIG_TEST(any_flipped_bit_of_state_is_refused_or_leaves_a_device_that_resets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
