/* virtio-vsock, with host ends that connect, listen, stall and leave at any time. */
#include <sys/socket.h>
#include <unistd.h>

#include "devices/vsock.h"
#include "tests/fuzz/machine.h"

#define ENDS 4
#define LISTENING_PORT 5

static struct vsock vsock;
static int ends[ENDS];

static struct virtio_device *create(const struct device_host *host)
{
    memset(&vsock, 0, offsetof(struct vsock, backlogs));
    memset(ends, -1, sizeof(ends));
    vsock_init(&vsock, host, 0);
    return &vsock.device;
}

static void destroy(void)
{
    for (unsigned i = 0; i < vsock.stream_count; i++)
        vsock_stream_close(&vsock.streams[i]);
    for (unsigned i = 0; i < ENDS; i++)
        close(ends[i]);
}

/* To one of the streams, or to none. */
static size_t compose(uint8_t bytes[MACHINE_HEADER_MAX])
{
    const struct vsock_stream *stream = &vsock.streams[fuzz_below(ENDS)];
    struct virtio_vsock_hdr header = {VSOCK_GUEST_CID, VSOCK_HOST_CID, stream->guest_port,
                                      stream->host_port, .type = VIRTIO_VSOCK_TYPE_STREAM};
    header.op = (uint16_t)fuzz_below(VIRTIO_VSOCK_OP_CREDIT_REQUEST + 2);
    header.len = (uint32_t)CHOOSE(0, 1, 512, 8192, 32768, 98304, UINT32_MAX);
    header.flags = fuzz_below(4);
    header.buf_alloc = (uint32_t)CHOOSE(1 << 18, 100, 0, UINT32_MAX);
    header.fwd_cnt = (uint32_t)CHOOSE(stream->sent, 0, UINT32_MAX);
    memcpy(bytes, &header, sizeof(header));
    if (fuzz_below(8) == 7)
        fuzz_bytes(bytes + fuzz_below(sizeof(header)), 1);
    return sizeof(header);
}

static void add_end(int *end, bool listens)
{
    int pair[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
    close(*end);
    *end = pair[1];
    (listens ? vsock_listen : vsock_connect)(&vsock, LISTENING_PORT, pair[0]);
}

static void act_as_host(void)
{
    static char bytes[100000];
    int *end = &ends[fuzz_below(ENDS)];
    unsigned choice = fuzz_below(9);
    if (choice < 3)
        add_end(end, choice == 2);
    else if (choice < 5)
        send(*end, bytes, CHOOSE(1, 467, 5000, sizeof(bytes)), 0);
    else if (choice == 5)
        recv(*end, bytes, sizeof(bytes), 0);
    else if (choice == 6)
        shutdown(*end, (int)CHOOSE(SHUT_WR, SHUT_RD, SHUT_RDWR));
    else if (choice == 7)
        vsock.holding = fuzz_below(2);
    else if (vsock.stream_count < VSOCK_STREAMS_MAX && fuzz_below(256) == 255)
        for (unsigned i = 0; i <= VSOCK_STREAMS_MAX; i++)
            add_end(end, false);
}

static void check_bounds(void)
{
    EXPECT(vsock.refusal_count <= VSOCK_REFUSALS_MAX);
    for (unsigned i = 0; i < vsock.stream_count; i++)
        EXPECT(vsock.streams[i].received - vsock.streams[i].forwarded <= VSOCK_BACKLOG_SIZE);
}

void fuzz_one(void)
{
    static const struct machine_device kind = {create, destroy, compose, act_as_host, check_bounds};
    machine_run(&kind);
}
