/* A guest's vsock driver for the unit tests. */
#include "tests/unit/vsock_guest.h"

#include <sys/socket.h>
#include <unistd.h>

#define HEADER_SIZE sizeof(struct virtio_vsock_hdr)
#define OUTGOING 0x40000
#define INCOMING 0x100000
#define SLOT_SIZE (2 * GUEST_BUFFER_SIZE)

struct vsock vsock;
uint8_t guest_payload[GUEST_BUFFER_SIZE];

void guest_create_device(void)
{
    memset(&vsock, 0, offsetof(struct vsock, backlogs));
    vsock_init(&vsock, &rig.host, RIG_LINE);
}

void guest_start(unsigned receive_buffers)
{
    guest_create_device();
    driver_start(&vsock.device, DRIVER_MODERN, VIRTQUEUE_SIZE_MAX);
    guest_offer_buffers(receive_buffers);
}

/* Split inside the header, which a device must put up with. */
void guest_offer_buffers(unsigned count)
{
    while (count-- > 0) {
        uint64_t slot = INCOMING + driver.next_descriptor[GUEST_RECEIVE] * SLOT_SIZE;
        DRIVER_OFFER(GUEST_RECEIVE, {slot, 10, true},
                     {slot + 10, HEADER_SIZE - 10 + GUEST_BUFFER_SIZE, true});
    }
}

void guest_send_packet(struct virtio_vsock_hdr header, const void *data, uint32_t size)
{
    memcpy(rig_at(OUTGOING), &header, HEADER_SIZE);
    memcpy(rig_at(OUTGOING + HEADER_SIZE), data, size);
    DRIVER_OFFER(GUEST_TRANSMIT, {OUTGOING, HEADER_SIZE}, {OUTGOING + HEADER_SIZE, size});
    driver_settle();
}

void guest_send(const struct connection *connection, uint16_t op, const void *data, uint32_t size)
{
    struct virtio_vsock_hdr header = connection->outgoing;
    header.op = op;
    header.len = size;
    guest_send_packet(header, data, size);
}

bool guest_receive(struct virtio_vsock_hdr *header)
{
    struct vring_used_elem used;
    *header = (struct virtio_vsock_hdr){0};
    driver_settle();
    if (!driver_take(GUEST_RECEIVE, &used))
        return false;
    const uint8_t *packet = rig_at(INCOMING + used.id * SLOT_SIZE);
    memcpy(header, packet, HEADER_SIZE);
    assert_int_equal(used.len, HEADER_SIZE + header->len);
    assert_int_equal(header->dst_cid, VSOCK_GUEST_CID);
    memcpy(guest_payload, packet + HEADER_SIZE, header->len);
    guest_offer_buffers(1);
    return true;
}

struct virtio_vsock_hdr guest_expect(uint16_t op)
{
    struct virtio_vsock_hdr header;
    assert_true(guest_receive(&header));
    assert_int_equal(header.op, op);
    return header;
}

void guest_expect_nothing(void)
{
    struct virtio_vsock_hdr header;
    assert_false(guest_receive(&header));
}

static struct connection make_connection(int socket_type, uint32_t host_port)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, socket_type | SOCK_NONBLOCK, 0, ends), 0);
    rig.woken = true; /* as the bus does */
    return (struct connection){ends[0],
                               ends[1],
                               {VSOCK_GUEST_CID, VSOCK_HOST_CID, GUEST_PORT, host_port,
                                .type = VIRTIO_VSOCK_TYPE_STREAM, .buf_alloc = 1 << 16}};
}

struct connection host_connect(int socket_type)
{
    struct connection connection = make_connection(socket_type, 0);
    vsock_connect(&vsock, GUEST_PORT, connection.monitor);
    return connection;
}

struct connection host_listen(uint32_t port)
{
    struct connection connection = make_connection(SOCK_STREAM, port);
    assert_true(vsock_listen(&vsock, port, connection.monitor));
    return connection;
}

void guest_accept(struct connection *connection, uint32_t capacity)
{
    struct virtio_vsock_hdr request = guest_expect(OP(REQUEST));
    assert_int_equal(request.src_cid, VSOCK_HOST_CID);
    assert_int_equal(request.dst_port, GUEST_PORT);
    assert_int_equal(request.buf_alloc, VSOCK_BACKLOG_SIZE);
    connection->outgoing.dst_port = request.src_port;
    connection->outgoing.buf_alloc = capacity;
    guest_send(connection, OP(RESPONSE), "", 0);
}

struct connection guest_open(uint32_t capacity)
{
    struct connection connection = host_connect(SOCK_STREAM);
    guest_accept(&connection, capacity);
    return connection;
}

void host_expect(const struct connection *connection, const char *text)
{
    char found[64] = "";
    assert_int_equal(read(connection->host, found, sizeof(found) - 1), strlen(text));
    assert_string_equal(found, text);
}

bool host_sees_end(const struct connection *connection)
{
    char byte;
    return recv(connection->host, &byte, 1, MSG_PEEK) == 0;
}

unsigned streams_in_use(void)
{
    unsigned count = 0;
    for (unsigned i = 0; i < VSOCK_STREAMS_MAX; i++)
        count += vsock.streams[i].state != VSOCK_FREE;
    return count;
}
