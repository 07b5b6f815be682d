/* Tests vsock's flow control, with a host or a guest that falls behind. */
#include <sys/socket.h>
#include <unistd.h>

#include "tests/unit/vsock_guest.h"

#define ROOM (1u << 20)
#define PACKET 50000 /* which does not divide the backlog */

static uint8_t sent[4 * VSOCK_BACKLOG_SIZE], received[sizeof(sent)];

/* A connection whose socket takes only a few KiB at a time. */
static struct connection open_narrow(int socket_type)
{
    guest_start(8);
    rig_fill(sent, sizeof(sent));
    struct connection connection = host_connect(socket_type);
    int size = 1;
    assert_int_equal(setsockopt(connection.monitor, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)), 0);
    guest_accept(&connection, ROOM);
    return connection;
}

static size_t read_to_end(const struct connection *connection)
{
    size_t size = 0;
    for (ssize_t count; (count = read(connection->host, received + size, PACKET)) != 0;) {
        assert_true(count > 0);
        size += (size_t)count;
        driver_settle();
    }
    assert_true(memcmp(received, sent, size) == 0);
    return size;
}

TEST(the_guest_gets_no_more_than_it_has_room_for)
{
    guest_start(8);
    struct connection connection = guest_open(4);
    assert_int_equal(write(connection.host, "0123456789", 10), 10);
    assert_int_equal(guest_expect(OP(RW)).len, 4);
    guest_expect_nothing();
    connection.outgoing.fwd_cnt = 3;
    guest_send(&connection, OP(CREDIT_UPDATE), "", 0);
    assert_int_equal(guest_expect(OP(RW)).len, 3);
    assert_memory_equal(guest_payload, "456", 3);

    connection.outgoing.buf_alloc = 1; /* less than it has yet to read */
    guest_send(&connection, OP(CREDIT_UPDATE), "", 0);
    guest_expect_nothing();
}

TEST(a_request_for_credit_is_answered)
{
    guest_start(8);
    struct connection connection = guest_open(ROOM);
    guest_send(&connection, OP(RW), "abc", 3);
    guest_expect_nothing();
    guest_send(&connection, OP(CREDIT_REQUEST), "", 0);
    assert_int_equal(guest_expect(OP(CREDIT_UPDATE)).fwd_cnt, 3);
    guest_expect_nothing();
}

TEST(a_guest_with_a_tiny_buffer_gets_its_credit_back)
{
    guest_start(8);
    struct connection connection = guest_open(128);
    guest_send(&connection, OP(RW), sent, 128);
    assert_int_equal(guest_expect(OP(CREDIT_UPDATE)).fwd_cnt, 128);
    guest_expect_nothing();
}

TEST(a_slow_host_gets_every_byte_while_the_backlog_and_the_counters_wrap)
{
    struct connection connection = open_narrow(SOCK_STREAM);
    struct vsock_stream *stream = &vsock.streams[0];
    const uint32_t origin = UINT32_MAX - VSOCK_BACKLOG_SIZE - 7;
    stream->received = stream->forwarded = stream->announced = origin;

    size_t written = 0, credited = 0;
    for (size_t size = 0; size < sizeof(sent);) {
        size_t step = sizeof(sent) - written < PACKET ? sizeof(sent) - written : PACKET;
        if (step > 0 && written + step - credited <= VSOCK_BACKLOG_SIZE) {
            guest_send(&connection, OP(RW), sent + written, (uint32_t)step);
            written += step;
            continue;
        }
        ssize_t count = read(connection.host, received + size, sizeof(sent) - size);
        assert_true(count > 0);
        size += (size_t)count;
        for (struct virtio_vsock_hdr header; guest_receive(&header);) {
            assert_int_equal(header.op, OP(CREDIT_UPDATE));
            credited = (uint32_t)(header.fwd_cnt - origin);
        }
    }
    assert_true(memcmp(received, sent, sizeof(sent)) == 0);
}

TEST(the_backlog_reaches_the_host_before_a_shutdown_or_a_reset)
{
    const uint16_t endings[] = {OP(SHUTDOWN), OP(RST)};
    for (size_t i = 0; i < COUNT(endings); i++) {
        struct connection connection = open_narrow(SOCK_STREAM);
        guest_send(&connection, OP(RW), sent, PACKET);
        connection.outgoing.flags = VIRTIO_VSOCK_SHUTDOWN_SEND;
        guest_send(&connection, endings[i], "", 0);
        assert_int_equal(read_to_end(&connection), PACKET);
    }
}

TEST(a_guest_that_overruns_its_credit_is_reset)
{
    struct connection connection = open_narrow(SOCK_STREAM);
    size_t fitting = VSOCK_BACKLOG_SIZE / PACKET;
    for (size_t i = 0; i <= fitting; i++)
        guest_send(&connection, OP(RW), sent + i * PACKET, PACKET);
    struct virtio_vsock_hdr header;
    while (guest_receive(&header) && header.op == OP(CREDIT_UPDATE))
        continue;
    assert_int_equal(header.op, OP(RST));
    assert_int_equal(read_to_end(&connection), fitting * PACKET);
}

TEST(a_backlog_for_a_host_that_has_gone_is_dropped)
{
    struct connection connection = open_narrow(SOCK_STREAM);
    guest_send(&connection, OP(RW), sent, PACKET);
    close(connection.host);
    driver_settle();
    assert_int_equal(streams_in_use(), 0);
}

/* A packet socket refuses a large message and takes the next, as a host short of memory might. */
TEST(no_byte_follows_one_that_could_not_be_sent)
{
    struct connection connection = open_narrow(SOCK_SEQPACKET);
    guest_send(&connection, OP(RW), sent, PACKET);
    guest_send(&connection, OP(RW), "after", 5);
    assert_true(host_sees_end(&connection));
}

TEST(a_full_receive_queue_neither_spins_nor_stalls)
{
    const size_t size = (size_t)5 * GUEST_BUFFER_SIZE;
    guest_start(1);
    struct connection connection = guest_open(ROOM);
    rig_fill(sent, size);
    assert_int_equal(write(connection.host, sent, size), size);
    driver_settle();
    guest_send(&connection, OP(RW), "up", 2);
    host_expect(&connection, "up");
    for (size_t done = 0; done < size; done += GUEST_BUFFER_SIZE) {
        assert_int_equal(guest_expect(OP(RW)).len, GUEST_BUFFER_SIZE);
        assert_memory_equal(guest_payload, sent + done, GUEST_BUFFER_SIZE);
    }
    guest_expect_nothing();
}

TEST(a_busy_stream_does_not_starve_another)
{
    guest_start(1);
    struct connection busy = guest_open(ROOM), quiet = guest_open(ROOM);
    assert_int_equal(write(busy.host, sent, PACKET), PACKET);
    assert_int_equal(write(quiet.host, "x", 1), 1);
    uint32_t first = guest_expect(OP(RW)).src_port;
    assert_int_not_equal(guest_expect(OP(RW)).src_port, first);
}

TEST(a_receive_buffer_without_room_comes_back_empty)
{
    struct vring_used_elem used;
    guest_start(0);
    DRIVER_OFFER(GUEST_RECEIVE, {rig_allocate(1), sizeof(struct virtio_vsock_hdr) - 1, true});
    host_connect(SOCK_STREAM);
    driver_settle();
    assert_true(driver_take(GUEST_RECEIVE, &used));
    assert_int_equal(used.len, 0);
    guest_offer_buffers(1);
    guest_expect(OP(REQUEST));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_guest_gets_no_more_than_it_has_room_for),
        RIG_TEST(a_request_for_credit_is_answered),
        RIG_TEST(a_guest_with_a_tiny_buffer_gets_its_credit_back),
        RIG_TEST(a_slow_host_gets_every_byte_while_the_backlog_and_the_counters_wrap),
        RIG_TEST(the_backlog_reaches_the_host_before_a_shutdown_or_a_reset),
        RIG_TEST(a_guest_that_overruns_its_credit_is_reset),
        RIG_TEST(a_backlog_for_a_host_that_has_gone_is_dropped),
        RIG_TEST(no_byte_follows_one_that_could_not_be_sent),
        RIG_TEST(a_full_receive_queue_neither_spins_nor_stalls),
        RIG_TEST(a_busy_stream_does_not_starve_another),
        RIG_TEST(a_receive_buffer_without_room_comes_back_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
