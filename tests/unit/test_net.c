/* Tests virtio-net against a packet socket in place of its link. */
#include <sys/socket.h>
#include <unistd.h>

#include "devices/net.h"
#include "tests/unit/driver.h"

#define RECEIVE 0
#define TRANSMIT 1
#define QUEUE_SIZE 16
#define BUFFER 1000

static struct net net;
static int peer;
static uint8_t frame[NET_FRAME_MAX + 1];

static void start_without(uint64_t features, bool has_link)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    peer = ends[1];
    memset(&net, 0, sizeof(net));
    net_init(&net, &rig.host, RIG_LINE, has_link ? ends[0] : -1);
    driver_start(&net.device, net.device.features & ~features, QUEUE_SIZE);
    rig_fill(frame, sizeof(frame));
}

static void start(void)
{
    start_without(0, true);
}

static void arrive_with(struct virtio_net_hdr_v1 header, size_t size)
{
    memcpy(frame, &header, sizeof(header));
    assert_int_equal(write(peer, frame, size), size);
    driver_settle();
}

static void arrive(size_t size)
{
    arrive_with((struct virtio_net_hdr_v1){0}, size);
}

/* They follow each other in memory. */
static uint64_t offer_buffers(unsigned count)
{
    uint64_t address = rig_allocate((size_t)count * BUFFER);
    for (uint64_t i = 0; i < count; i++)
        DRIVER_OFFER(RECEIVE, {address + i * BUFFER, BUFFER, true});
    driver_settle();
    return address;
}

static void assert_received(uint64_t address, size_t size)
{
    struct virtio_net_hdr_v1 header;
    struct vring_used_elem used;
    memcpy(&header, rig_at(address), sizeof(header));
    assert_int_equal(header.num_buffers, (size + BUFFER - 1) / BUFFER);
    for (size_t left = size; left > 0; left -= used.len) {
        assert_true(driver_take(RECEIVE, &used));
        assert_int_equal(used.len, left < BUFFER ? left : BUFFER);
    }
    assert_memory_equal(rig_at(address + sizeof(header)), frame + sizeof(header),
                        size - sizeof(header));
}

static void assert_nothing_used(unsigned queue)
{
    assert_false(driver_take(queue, &(struct vring_used_elem){0}));
}

/* Returns whether the device gave the buffers back. */
static bool transmit(uint32_t size)
{
    static const uint64_t address = RIG_MEMORY_SIZE / 2;
    memcpy(rig_at(address), frame, size);
    DRIVER_OFFER(TRANSMIT, {address, 5, false}, {address + 5, size - 5, false});
    driver_settle();
    return driver_take(TRANSMIT, &(struct vring_used_elem){0});
}

static ssize_t take_sent(void)
{
    static uint8_t sent[sizeof(frame)];
    ssize_t size = read(peer, sent, sizeof(sent));
    if (size > 0)
        assert_memory_equal(sent, frame, (size_t)size);
    return size;
}

TEST(it_offers_offloads_mergeable_buffers_and_an_mtu)
{
    static const unsigned wanted[] = {VIRTIO_NET_F_CSUM,      VIRTIO_NET_F_GUEST_CSUM,
                                      VIRTIO_NET_F_HOST_TSO4, VIRTIO_NET_F_GUEST_TSO4,
                                      VIRTIO_NET_F_MRG_RXBUF, VIRTIO_NET_F_MTU};
    start();
    for (size_t i = 0; i < COUNT(wanted); i++)
        assert_true(driver_read(VIRTIO_MMIO_DEVICE_FEATURES) & FEATURE(wanted[i]));
    assert_int_equal(
        virtio_read(&net.device, VIRTIO_MMIO_CONFIG + offsetof(struct virtio_net_config, mtu), 2),
        1500);
}

TEST(a_frame_is_sent_whole_unless_its_size_is_impossible)
{
    static const uint32_t sizes[] = {NET_FRAME_MIN - 1, NET_FRAME_MIN, NET_FRAME_MAX,
                                     NET_FRAME_MAX + 1};
    start();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_true(transmit(sizes[i]));
        assert_int_equal(take_sent(), i == 1 || i == 2 ? (ssize_t)sizes[i] : -1);
    }
}

TEST(without_a_link_frames_are_given_back)
{
    start_without(0, false);
    assert_true(transmit(100));
    assert_false(net.lost);
}

TEST(a_full_link_holds_a_frame_back_without_spinning_or_losing_it)
{
    unsigned taken = 0;
    start();
    while (transmit(60000))
        assert_true(++taken < 1000);
    for (; taken > 0; taken--)
        assert_int_equal(take_sent(), 60000);
    driver_settle();
    assert_true(driver_take(TRANSMIT, &(struct vring_used_elem){0}));
    assert_int_equal(take_sent(), 60000);
    assert_int_equal(take_sent(), -1);
}

TEST(a_frame_is_spread_over_as_many_buffers_as_it_needs)
{
    static const size_t sizes[] = {NET_FRAME_MIN, BUFFER, BUFFER + 1, (size_t)QUEUE_SIZE * BUFFER};
    start();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        uint64_t address = offer_buffers((unsigned)(sizes[i] + BUFFER - 1) / BUFFER);
        arrive(sizes[i]);
        assert_received(address, sizes[i]);
    }
    assert_true(rig.raised);
}

TEST(a_frame_waits_for_enough_buffers_without_spinning)
{
    start();
    arrive(3 * (size_t)BUFFER);
    arrive(BUFFER);
    uint64_t address = rig_allocate(4 * (size_t)BUFFER);
    for (uint64_t i = 0; i < 4; i++) {
        if (i < 3)
            assert_nothing_used(RECEIVE);
        DRIVER_OFFER(RECEIVE, {address + i * BUFFER, BUFFER, true});
        driver_settle();
    }
    assert_received(address, 3 * (size_t)BUFFER);
    assert_received(address + 3 * (uint64_t)BUFFER, BUFFER);
}

TEST(a_frame_that_can_never_fit_is_dropped_and_the_next_gets_through)
{
    for (int merges = 0; merges <= 1; merges++) {
        start_without(merges ? 0 : FEATURE(VIRTIO_NET_F_MRG_RXBUF), true);
        uint64_t address = offer_buffers(QUEUE_SIZE);
        arrive((merges ? QUEUE_SIZE : 1) * (size_t)BUFFER + 1);
        arrive(NET_FRAME_MIN - 1);
        arrive(NET_FRAME_MAX + 1);
        assert_nothing_used(RECEIVE);
        arrive(100);
        assert_received(address, 100);
    }
}

TEST(a_driver_gets_no_offload_that_it_did_not_ask_for)
{
    start_without(FEATURE(VIRTIO_NET_F_GUEST_CSUM), true);
    uint64_t address = offer_buffers(1);
    arrive_with((struct virtio_net_hdr_v1){.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM}, 100);
    arrive_with((struct virtio_net_hdr_v1){.gso_type = VIRTIO_NET_HDR_GSO_TCPV4}, 100);
    arrive_with((struct virtio_net_hdr_v1){.gso_type = VIRTIO_NET_HDR_GSO_UDP}, 100);
    assert_nothing_used(RECEIVE);
    arrive_with((struct virtio_net_hdr_v1){.flags = VIRTIO_NET_HDR_F_DATA_VALID}, 100);
    assert_received(address, 100);
    assert_int_equal(*(uint8_t *)rig_at(address), 0);
}

TEST(no_frame_passes_while_the_machine_holds_it)
{
    start();
    net.holding = true;
    uint64_t address = offer_buffers(1);
    arrive(100);
    assert_false(transmit(200));
    assert_int_equal(take_sent(), -1);
    assert_nothing_used(RECEIVE);

    net.holding = false;
    rig.woken = true;
    driver_settle();
    assert_int_equal(take_sent(), 200);
    assert_received(address, 100);
}

TEST(a_link_that_ends_is_noticed_even_with_no_buffers)
{
    start();
    arrive(100);
    close(peer);
    driver_turn(0);
    assert_true(net.lost);

    start();
    shutdown(peer, SHUT_WR);
    driver_turn(0);
    driver_turn(0);
    assert_true(net.lost);
}

TEST(a_broken_ring_stops_the_device)
{
    start();
    offer_buffers(1);
    DRIVER_OFFER(RECEIVE, {RIG_MEMORY_SIZE - 1, BUFFER, true});
    arrive(BUFFER + 1);
    assert_true(driver_needs_reset());
    assert_nothing_used(RECEIVE);
}

TEST(a_restored_device_goes_on_with_a_new_link)
{
    start();
    uint64_t address = offer_buffers(2);
    arrive(100);
    assert_received(address, 100);
    struct device_state saved = rig_saving();
    virtio_state(&net.device, &saved);

    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    peer = ends[1];
    memset(&net, 0, sizeof(net));
    net_init(&net, &rig.host, RIG_LINE, ends[0]);
    struct device_state loading = rig_loading(&saved);
    virtio_state(&net.device, &loading);
    arrive_with((struct virtio_net_hdr_v1){.gso_type = VIRTIO_NET_HDR_GSO_TCPV4}, 200);
    assert_received(address + BUFFER, 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(it_offers_offloads_mergeable_buffers_and_an_mtu),
        RIG_TEST(a_frame_is_sent_whole_unless_its_size_is_impossible),
        RIG_TEST(without_a_link_frames_are_given_back),
        RIG_TEST(a_full_link_holds_a_frame_back_without_spinning_or_losing_it),
        RIG_TEST(a_frame_is_spread_over_as_many_buffers_as_it_needs),
        RIG_TEST(a_frame_waits_for_enough_buffers_without_spinning),
        RIG_TEST(a_frame_that_can_never_fit_is_dropped_and_the_next_gets_through),
        RIG_TEST(a_driver_gets_no_offload_that_it_did_not_ask_for),
        RIG_TEST(no_frame_passes_while_the_machine_holds_it),
        RIG_TEST(a_link_that_ends_is_noticed_even_with_no_buffers),
        RIG_TEST(a_broken_ring_stops_the_device),
        RIG_TEST(a_restored_device_goes_on_with_a_new_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
