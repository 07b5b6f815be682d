/* Tests how vsock connections begin and end. */
#include <sys/socket.h>
#include <unistd.h>

#include "tests/unit/vsock_guest.h"

#define ROOM 65536
#define EVENT 0x30000

static void assert_carries_data(const struct connection *connection)
{
    guest_send(connection, OP(RW), "ping", 4);
    host_expect(connection, "ping");
    assert_int_equal(write(connection->host, "pong", 4), 4);
    struct virtio_vsock_hdr header = guest_expect(OP(RW));
    assert_int_equal(header.src_port, connection->outgoing.dst_port);
    assert_int_equal(header.dst_port, connection->outgoing.src_port);
    assert_int_equal(header.len, 4);
    assert_memory_equal(guest_payload, "pong", 4);
}

static void guest_shut_down(struct connection *connection, uint32_t flags)
{
    connection->outgoing.flags = flags;
    guest_send(connection, OP(SHUTDOWN), "", 0);
}

TEST(a_listener_takes_one_connection_to_its_port)
{
    guest_start(4);
    struct connection connection = host_listen(7), other = connection;
    other.outgoing.dst_port = 8;
    guest_send(&other, OP(REQUEST), "", 0);
    guest_expect(OP(RST));
    guest_send(&connection, OP(REQUEST), "", 0);
    guest_expect(OP(RESPONSE));

    other = connection;
    other.outgoing.src_port++;
    guest_send(&other, OP(REQUEST), "", 0);
    assert_int_equal(guest_expect(OP(RST)).dst_port, other.outgoing.src_port);
    assert_carries_data(&connection);
}

TEST(a_listener_that_the_host_closes_is_freed)
{
    guest_start(4);
    close(host_listen(7).host);
    driver_settle();
    assert_int_equal(streams_in_use(), 0);
}

TEST(a_connection_that_the_guest_refuses_ends_for_the_host)
{
    guest_start(4);
    struct connection connection = host_connect(SOCK_STREAM);
    connection.outgoing.dst_port = guest_expect(OP(REQUEST)).src_port;
    guest_send(&connection, OP(RST), "", 0);
    assert_true(host_sees_end(&connection));
    guest_expect_nothing();
}

TEST(there_are_256_separate_streams_and_a_closed_one_makes_room)
{
    static struct connection connections[VSOCK_STREAMS_MAX];
    guest_start(4);
    for (size_t i = 0; i < COUNT(connections); i++)
        connections[i] = guest_open(ROOM);
    struct connection extra = host_connect(SOCK_STREAM);
    assert_true(host_sees_end(&extra));
    guest_send(&connections[100], OP(RST), "", 0);
    connections[100] = guest_open(ROOM);
    for (size_t i = 0; i < COUNT(connections); i++)
        assert_carries_data(&connections[i]);
}

TEST(the_host_can_still_write_after_the_guest_has_finished)
{
    guest_start(4);
    struct connection connection = guest_open(ROOM);
    guest_shut_down(&connection, VIRTIO_VSOCK_SHUTDOWN_SEND);
    assert_true(host_sees_end(&connection));
    assert_int_equal(write(connection.host, "x", 1), 1);
    guest_expect(OP(RW));
    guest_send(&connection, OP(RW), "late", 4);
    guest_expect(OP(RST));
}

TEST(the_guest_can_still_write_after_the_host_has_finished)
{
    guest_start(4);
    struct connection connection = guest_open(ROOM);
    shutdown(connection.host, SHUT_WR);
    assert_int_equal(guest_expect(OP(SHUTDOWN)).flags, VIRTIO_VSOCK_SHUTDOWN_SEND);
    guest_send(&connection, OP(RW), "more", 4);
    host_expect(&connection, "more");
    guest_expect_nothing();
}

TEST(a_guest_that_stops_reading_makes_the_hosts_writes_fail)
{
    guest_start(4);
    struct connection connection = guest_open(ROOM);
    guest_shut_down(&connection, VIRTIO_VSOCK_SHUTDOWN_RCV);
    assert_int_equal(send(connection.host, "x", 1, MSG_NOSIGNAL), -1);
    guest_expect_nothing();
    guest_shut_down(&connection, VIRTIO_VSOCK_SHUTDOWN_SEND);
    guest_expect(OP(RST));
    assert_int_equal(streams_in_use(), 0);
}

TEST(what_the_host_wrote_arrives_before_its_close)
{
    guest_start(1);
    struct connection connection = guest_open(ROOM);
    assert_int_equal(write(connection.host, "bye", 3), 3);
    close(connection.host);
    assert_int_equal(guest_expect(OP(RW)).len, 3);
    guest_expect(OP(SHUTDOWN));
    guest_expect(OP(RST));
    assert_int_equal(streams_in_use(), 0);
}

TEST(a_packet_that_is_out_of_place_resets_its_stream)
{
    const uint16_t ops[] = {OP(INVALID), OP(REQUEST), OP(RESPONSE), 99};
    guest_start(4);
    for (size_t i = 0; i < COUNT(ops); i++) {
        struct connection connection = guest_open(ROOM);
        guest_send(&connection, ops[i], "", 0);
        guest_expect(OP(RST));
        assert_true(host_sees_end(&connection));
    }
}

TEST(the_stated_length_bounds_the_payload_and_must_not_exceed_it)
{
    guest_start(4);
    struct connection connection = guest_open(ROOM);
    struct virtio_vsock_hdr header = connection.outgoing;
    header.op = OP(RW);
    header.len = 2;
    guest_send_packet(header, "abcd", 4);
    host_expect(&connection, "ab");
    header.len = 5;
    guest_send_packet(header, "abcd", 4);
    guest_expect(OP(RST));
    assert_true(host_sees_end(&connection));
}

TEST(stray_packets_reach_no_stream)
{
    guest_start(4);
    struct connection connection = guest_open(ROOM), stray = connection;
    stray.outgoing.dst_cid = 9;
    guest_send(&stray, OP(RW), "x", 1);
    assert_int_equal(guest_expect(OP(RST)).src_cid, 9);
    guest_send(&stray, OP(RST), "", 0); /* which is never answered */

    stray = connection;
    stray.outgoing.type = VIRTIO_VSOCK_TYPE_SEQPACKET;
    guest_send(&stray, OP(RW), "x", 1);
    guest_expect(OP(RST));

    stray = connection;
    stray.outgoing.src_cid = 9;
    guest_send(&stray, OP(RW), "x", 1);
    DRIVER_OFFER(GUEST_TRANSMIT, {EVENT, 1});
    guest_expect_nothing();
    assert_carries_data(&connection);
}

TEST(a_flood_of_refusals_waits_for_receive_buffers_and_none_is_lost)
{
    guest_start(0);
    struct connection stray = host_listen(7);
    for (unsigned i = 0; i < VSOCK_REFUSALS_MAX + 10; i++)
        guest_send(&stray, OP(RW), "", 0);
    assert_int_equal(driver.rings[GUEST_TRANSMIT].used->idx, VSOCK_REFUSALS_MAX);
    guest_offer_buffers(1);
    for (unsigned i = 0; i < VSOCK_REFUSALS_MAX + 10; i++)
        guest_expect(OP(RST));
    guest_expect_nothing();
}

TEST(holding_keeps_back_new_connections_in_both_directions)
{
    guest_start(4);
    struct connection old = guest_open(ROOM), listener = host_listen(7);
    vsock.holding = true;
    host_connect(SOCK_STREAM);
    guest_send(&listener, OP(REQUEST), "", 0);
    guest_expect_nothing();
    assert_carries_data(&old);

    vsock.holding = false;
    rig.woken = true;
    struct virtio_vsock_hdr first, second;
    assert_true(guest_receive(&first));
    assert_true(guest_receive(&second));
    assert_int_equal(1 << first.op | 1 << second.op, 1 << OP(REQUEST) | 1 << OP(RESPONSE));
}

TEST(a_reset_ends_open_streams_and_keeps_those_that_the_guest_has_not_seen)
{
    guest_start(4);
    struct connection old = guest_open(ROOM);
    driver_write(VIRTIO_MMIO_STATUS, 0);
    struct connection waiting = host_connect(SOCK_STREAM);
    driver_start(&vsock.device, DRIVER_MODERN, VIRTQUEUE_SIZE_MAX);
    assert_true(host_sees_end(&old));
    guest_offer_buffers(4);
    guest_accept(&waiting, ROOM);
    assert_carries_data(&waiting);
}

static void offer_event_buffer(void)
{
    memset(rig_at(EVENT), 0xff, sizeof(struct virtio_vsock_event));
    DRIVER_OFFER(GUEST_EVENTS, {EVENT, sizeof(struct virtio_vsock_event), true});
}

TEST(saving_leaves_connections_alone)
{
    guest_start(4);
    offer_event_buffer();
    struct connection connection = guest_open(ROOM);
    struct device_state saved = rig_saving();
    virtio_drain(&vsock.device);
    virtio_state(&vsock.device, &saved);
    assert_carries_data(&connection);
    assert_int_equal(driver.rings[GUEST_EVENTS].used->idx, 0);
}

TEST(after_a_restore_new_connections_wait_until_the_guest_has_dropped_the_old)
{
    guest_start(4);
    offer_event_buffer();
    offer_event_buffer();
    struct connection old = guest_open(ROOM);
    struct device_state state = rig_saving();
    virtio_state(&vsock.device, &state);
    guest_create_device();
    state = rig_loading(&state);
    virtio_state(&vsock.device, &state);

    struct connection fresh = host_connect(SOCK_STREAM);
    struct vring_used_elem used;
    guest_expect_nothing();
    assert_true(driver_take(GUEST_EVENTS, &used));
    assert_int_equal(used.len, sizeof(struct virtio_vsock_event));
    assert_int_equal(*(uint32_t *)rig_at(EVENT), VIRTIO_VSOCK_EVENT_TRANSPORT_RESET);

    offer_event_buffer();
    guest_accept(&fresh, ROOM);
    guest_send(&old, OP(RW), "stale", 5);
    guest_expect(OP(RST));
    assert_carries_data(&fresh);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_listener_takes_one_connection_to_its_port),
        RIG_TEST(a_listener_that_the_host_closes_is_freed),
        RIG_TEST(a_connection_that_the_guest_refuses_ends_for_the_host),
        RIG_TEST(there_are_256_separate_streams_and_a_closed_one_makes_room),
        RIG_TEST(the_host_can_still_write_after_the_guest_has_finished),
        RIG_TEST(the_guest_can_still_write_after_the_host_has_finished),
        RIG_TEST(a_guest_that_stops_reading_makes_the_hosts_writes_fail),
        RIG_TEST(what_the_host_wrote_arrives_before_its_close),
        RIG_TEST(a_packet_that_is_out_of_place_resets_its_stream),
        RIG_TEST(the_stated_length_bounds_the_payload_and_must_not_exceed_it),
        RIG_TEST(stray_packets_reach_no_stream),
        RIG_TEST(a_flood_of_refusals_waits_for_receive_buffers_and_none_is_lost),
        RIG_TEST(holding_keeps_back_new_connections_in_both_directions),
        RIG_TEST(a_reset_ends_open_streams_and_keeps_those_that_the_guest_has_not_seen),
        RIG_TEST(saving_leaves_connections_alone),
        RIG_TEST(after_a_restore_new_connections_wait_until_the_guest_has_dropped_the_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
